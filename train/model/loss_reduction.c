/* All-reduce of losses and other reductions over a batch that is split across ranks.
 *
 * Each is the sum of the ranks' numerators divided by the sum of their counts. Its gradient is weighted by
 * the rank's fraction of the count, so that the mean of the ranks' gradients is that of the global batch.
 * Ranks synchronize in mid-step only where an op needs the value, or a data-dependent fraction. */
#include <math.h>

#include "train/model/internal.h"

sl_status sl_net_add_reduction(sl_layer *layer, size_t top, sl_error *err)
{
    sl_net *net = layer->net;
    sl_net_reduction *reduction;
    SL_NET_ALLOC(net, reduction, 1, err);
    *reduction = (sl_net_reduction){.spec = layer->reductions[top],
                                    .tensor = layer->tops[top].tensor,
                                    .count = sl_shape_count_elements(&layer->tops[top].shape),
                                    .next = net->reductions};
    SL_NET_ALLOC(net, reduction->values, reduction->count, err);
    SL_NET_ALLOC(net, reduction->counts, reduction->count, err);
    SL_TRY(layer->host->add_constant(layer, reduction->count, &reduction->factors, &reduction->factor_values,
                                     err));
    SL_TRY(sl_graph_check(&net->graph, err));
    bool is_sum = reduction->spec.kind == SL_REDUCE_SUM;
    for (size_t i = 0; i < reduction->count; i++) {
        reduction->counts[i] = is_sum ? 0 : 1;
        reduction->factor_values[i] = is_sum ? (float)layer->ranks : 1;
    }
    sl_tensor_info *tensors = net->graph.tensors;
    tensors[reduction->tensor].kept = true;
    if (reduction->spec.kind != SL_REDUCE_MEAN)
        tensors[reduction->tensor].gradient_factors = reduction->factors;
    if (reduction->spec.counts)
        tensors[reduction->spec.counts].kept = true;
    net->reductions = reduction;
    return SL_OK;
}

const sl_net_reduction *sl_net_find_reduction(const sl_net *net, sl_tensor tensor)
{
    const sl_net_reduction *reduction = net->reductions;
    while (reduction && reduction->tensor != tensor)
        reduction = reduction->next;
    return reduction;
}

static void find_live_range(const sl_graph *graph, sl_net_reduction *reduction)
{
    sl_tensor counts = reduction->spec.counts;
    reduction->ready_op = 0;
    reduction->first_use_op = reduction->sync_op = SL_SYNC_WITH_LOSS;
    for (size_t at = 0; at < graph->op_count; at++) {
        const sl_op *op = &graph->ops[at];
        for (int i = 0; i < SL_OP_OUTPUTS; i++)
            if (op->out[i] == reduction->tensor || (counts && op->out[i] == counts))
                reduction->ready_op = at + 1;
        for (int i = 0; i < SL_OP_INPUTS; i++)
            if (op->in[i] == reduction->tensor || (counts && op->in[i] == reduction->factors))
                reduction->first_use_op = SL_MIN(reduction->first_use_op, SL_MIN(at, graph->forward_count));
    }
}

/* A sync point includes every reduction that is ready. Returns false if no more are needed. */
static bool add_sync_point(sl_net *net)
{
    size_t sync_op = SL_SYNC_WITH_LOSS;
    for (const sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next)
        if (reduction->sync_op == SL_SYNC_WITH_LOSS)
            sync_op = SL_MIN(sync_op, reduction->first_use_op);
    for (sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next)
        if (reduction->sync_op == SL_SYNC_WITH_LOSS &&
            SL_MIN(reduction->ready_op, reduction->first_use_op) <= sync_op)
            reduction->sync_op = sync_op;
    return sync_op != SL_SYNC_WITH_LOSS;
}

sl_status sl_net_plan_sync_points(sl_net *net, sl_error *err)
{
    size_t term_count = 1;
    for (sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next) {
        find_live_range(&net->graph, reduction);
        term_count += 2 * reduction->count;
    }
    while (add_sync_point(net))
        continue;
    SL_NET_ALLOC(net, net->reduction_buffer, term_count, err);
    return SL_OK;
}

/* Writes a numerator and a count to `terms` for each value. */
static sl_status read_terms(const sl_net *net, sl_net_reduction *reduction, double *terms, sl_error *err)
{
    sl_device *device = net->options.device;
    size_t bytes = reduction->count * sizeof(float);
    SL_TRY(sl_download_after_event(device, reduction->values,
                                   sl_program_get_address(net->program, reduction->tensor), bytes, err));
    if (reduction->spec.counts)
        SL_TRY(sl_download_after_event(device, reduction->counts,
                                       sl_program_get_address(net->program, reduction->spec.counts), bytes,
                                       err));
    for (size_t i = 0; i < reduction->count; i++) {
        terms[2 * i] = reduction->values[i] * fmax(reduction->counts[i], 1);
        terms[2 * i + 1] = reduction->counts[i];
    }
    return SL_OK;
}

static void apply_global_sums(const sl_net *net, sl_net_reduction *reduction, const double *sums)
{
    for (size_t i = 0; i < reduction->count; i++) {
        double divisor = fmax(sums[2 * i + 1], 1);
        reduction->values[i] = (float)(sums[2 * i] / divisor);
        reduction->factor_values[i] =
            (float)(net->info.rank_info.world_size * fmax(reduction->counts[i], 1) / divisor);
    }
    if (reduction->first_use_op == SL_SYNC_WITH_LOSS)
        return;
    size_t bytes = reduction->count * sizeof(float);
    sl_upload(net->options.device, sl_program_get_address(net->program, reduction->tensor), reduction->values,
              bytes);
    sl_upload(net->options.device, sl_program_get_address(net->program, reduction->factors),
              reduction->factor_values, bytes);
}

/* All-reduces the reductions of one sync point, as of the last recorded event. *extra is summed with them. */
static sl_status all_reduce_at(sl_net *net, size_t sync_op, double *extra, sl_error *err)
{
    size_t count = 0;
    net->reduction_buffer[count++] = *extra;
    for (sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next) {
        if (reduction->sync_op != sync_op)
            continue;
        SL_TRY(read_terms(net, reduction, net->reduction_buffer + count, err));
        count += 2 * reduction->count;
    }
    SL_TRY(sl_comm_all_reduce_sum(net->options.comm, net->reduction_buffer, count, err));
    const double *sums = net->reduction_buffer;
    *extra = *sums++;
    for (sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next) {
        if (reduction->sync_op != sync_op)
            continue;
        apply_global_sums(net, reduction, sums);
        sums += 2 * reduction->count;
    }
    return SL_OK;
}

static size_t find_next_sync_op(const sl_net *net, size_t op)
{
    size_t sync_op = SL_SYNC_WITH_LOSS;
    for (const sl_net_reduction *reduction = net->reductions; reduction; reduction = reduction->next)
        if (reduction->sync_op > op)
            sync_op = SL_MIN(sync_op, reduction->sync_op);
    return sync_op;
}

sl_status sl_net_run_forward(sl_net *net, sl_error *err)
{
    size_t done = 0;
    for (size_t sync_op; (sync_op = find_next_sync_op(net, done)) != SL_SYNC_WITH_LOSS; done = sync_op) {
        SL_TRY(sl_program_run(net->program, done, sync_op, err));
        sl_device_record_event(net->options.device);
        SL_TRY(all_reduce_at(net, sync_op, &(double){0}, err));
    }
    return sl_program_run(net->program, done, net->graph.forward_count, err);
}

sl_status sl_net_all_reduce_loss(sl_net *net, double *loss, sl_error *err)
{
    SL_TRY(all_reduce_at(net, SL_SYNC_WITH_LOSS, loss, err));
    for (size_t i = 0; i < net->info.output_count; i++) {
        double weight = net->info.outputs[i].loss_weight;
        const sl_net_reduction *reduction = sl_net_find_reduction(net, net->output_views[i].tensor);
        for (size_t at = 0; reduction && weight != 0 && at < reduction->count; at++)
            *loss += weight * reduction->values[at];
    }
    return SL_OK;
}
