#include "train/runtime/program.h"

#include <stdckdint.h>
#include <stdlib.h>

#include "train/passes/memory_planner.h"

/* Enough for the segments of a net's forward and backward passes. Further ranges are issued op by op. */
enum { MAX_REPLAYED_RANGES = 32 };

typedef struct instruction {
    const sl_kernel *kernel;
    sl_call call;
    size_t cache_offset, cache_bytes;
    bool is_constant, changes_parameters;
    uint64_t last_run_version; /* One plus device->parameter_version at its last run. */
} instruction;

typedef struct op_range {
    sl_launch_sequence sequence;
    instruction *first, *end;
} op_range;

struct sl_program {
    const sl_graph *graph;
    sl_device *device;
    size_t *offsets;
    void *arena; /* The tensors, the kernels' caches, and the shared scratch space. */
    size_t tensor_bytes, cache_bytes, scratch_bytes;
    op_range replayed[MAX_REPLAYED_RANGES];
    instruction instructions[];
};

static sl_status select_kernels(sl_program *program, sl_error *err)
{
    for (size_t i = 0; i < program->graph->op_count; i++) {
        const sl_op *op = &program->graph->ops[i];
        const sl_kernel *kernel = sl_device_select_kernel(program->device, op);
        if (!kernel)
            return sl_fail(err, SL_UNSUPPORTED, "the %s backend cannot run '%s'; use another --backend",
                           program->device->backend->name, sl_op_traits_table[op->kind].name);
        size_t scratch = kernel->scratch ? kernel->scratch(op, program->device) : 0;
        program->scratch_bytes = SL_MAX(program->scratch_bytes, scratch);
        const sl_tensor_info *result = &program->graph->tensors[op->out[0]];
        size_t cache = kernel->cache && op->constant_weights ? kernel->cache(op, program->device) : 0;
        program->instructions[i] =
            (instruction){.kernel = kernel,
                          .cache_offset = program->cache_bytes,
                          .cache_bytes = cache,
                          .is_constant = result->is_constant,
                          .changes_parameters = sl_op_traits_table[op->kind].updates && result->memory};
        program->cache_bytes += SL_ROUND_UP(cache, SL_ARENA_ALIGNMENT);
    }
    return SL_OK;
}

static void bind_operands(sl_program *program)
{
    for (size_t i = 0; i < program->graph->op_count; i++) {
        sl_call *call = &program->instructions[i].call;
        call->op = &program->graph->ops[i];
        call->device = program->device;
        char *caches = (char *)program->arena + program->tensor_bytes;
        call->cache =
            program->instructions[i].cache_bytes ? caches + program->instructions[i].cache_offset : nullptr;
        call->scratch = caches + program->cache_bytes;
        for (int j = 0; j < SL_OP_INPUTS; j++)
            call->in[j] = sl_program_get_address(program, call->op->in[j]);
        for (int j = 0; j < SL_OP_OUTPUTS; j++)
            call->out[j] = sl_program_get_address(program, call->op->out[j]);
    }
}

static sl_status prepare_program(sl_program *program, bool reuse, sl_error *err)
{
    program->offsets = calloc(program->graph->tensor_count + 1, sizeof *program->offsets);
    if (!program->offsets)
        return sl_fail_memory(err);
    SL_TRY(select_kernels(program, err));
    SL_TRY(sl_plan_memory(program->graph, reuse, program->offsets, &program->tensor_bytes, err));
    SL_TRY(sl_device_alloc(program->device, sl_program_get_arena_size(program), &program->arena, err));
    bind_operands(program);
    return SL_OK;
}

sl_status sl_program_open(const sl_graph *graph, sl_device *device, unsigned passes, sl_program **program,
                          sl_error *err)
{
    SL_TRY(sl_graph_check(graph, err));
    sl_program *created = calloc(1, sizeof *created + graph->op_count * sizeof(instruction));
    if (!created)
        return sl_fail_memory(err);
    created->graph = graph;
    created->device = device;
    sl_status status = prepare_program(created, passes & SL_PASS_MEMORY_REUSE, err);
    if (status == SL_OK)
        *program = created;
    else
        sl_program_close(created);
    return status;
}

void sl_program_close(sl_program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < SL_COUNT(program->replayed) && program->replayed[i].first; i++)
        program->device->backend->release_sequence(program->device, &program->replayed[i].sequence);
    sl_device_release(program->device, program->arena, sl_program_get_arena_size(program));
    free(program->offsets);
    free(program);
}

static void issue_range(const sl_launch_sequence *sequence)
{
    const op_range *range = (const op_range *)sequence;
    for (instruction *next = range->first; next < range->end; next++) {
        sl_device *device = next->call.device;
        bool unchanged = next->last_run_version == device->parameter_version + 1;
        next->last_run_version = device->parameter_version + 1;
        next->call.cache_is_filled = next->call.cache && unchanged;
        if (!(next->is_constant && unchanged))
            next->kernel->run(&next->call);
        device->parameter_version += next->changes_parameters;
    }
}

sl_status sl_program_run(sl_program *program, size_t first, size_t end, sl_error *err)
{
    op_range requested = {{.issue = issue_range}, program->instructions + first, program->instructions + end};
    const sl_backend *backend = program->device->backend;
    for (size_t i = 0; backend->replay && end - first > 1 && i < SL_COUNT(program->replayed); i++) {
        op_range *cached = &program->replayed[i];
        if (!cached->first)
            *cached = requested;
        if (cached->first == requested.first && cached->end == requested.end)
            return backend->replay(program->device, &cached->sequence, err);
    }
    issue_range(&requested.sequence); /* Device errors are reported by sl_device_synchronize(). */
    return SL_OK;
}

void *sl_program_get_address(const sl_program *program, sl_tensor tensor)
{
    if (tensor == SL_NO_TENSOR)
        return nullptr;
    void *external = program->graph->tensors[tensor].memory;
    return external ? external : (char *)program->arena + program->offsets[tensor];
}

size_t sl_program_get_arena_size(const sl_program *program)
{
    size_t bytes;
    if (ckd_add(&bytes, program->tensor_bytes + program->cache_bytes, program->scratch_bytes))
        return SIZE_MAX;
    return bytes;
}
