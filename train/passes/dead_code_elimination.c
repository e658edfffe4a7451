/* Dead code elimination: removes the ops whose outputs are never read. */
#include <stdlib.h>

#include "train/ir/use_def.h"
#include "train/passes/passes.h"

void sl_graph_eliminate_dead_code(sl_graph *graph)
{
    bool *is_live = sl_graph_alloc_per_tensor(graph, sizeof *is_live);
    if (!is_live)
        return;
    for (size_t i = graph->op_count; i-- > 0;) {
        sl_op *op = &graph->ops[i];
        bool needed = false;
        for (int j = 0; j < SL_OP_OUTPUTS; j++) {
            const sl_tensor_info *info = &graph->tensors[op->out[j]];
            needed |= op->out[j] && (is_live[op->out[j]] || info->kept || info->memory);
        }
        for (int j = 0; j < SL_OP_INPUTS && needed; j++)
            is_live[op->in[j]] = true;
        if (!needed)
            op->kind = SL_OP_REMOVED;
    }
    free(is_live);
    sl_graph_erase_removed_ops(graph);
}
