/* Modules, and launches of their kernels. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/kernels.h"
#include "tests/unit/train/backend/cuda/simulator/simulator.h"

enum { INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500 };
/* A launch's spans are its inputs, its outputs and its scratch space. */
enum { FIRST_OUTPUT_SPAN = SL_OP_INPUTS, SCRATCH_SPAN = FIRST_OUTPUT_SPAN + SL_OP_OUTPUTS };

#define NAME(name) "sl_kernel_" #name,
static const char *const kernel_names[] = {SL_CUDA_KERNELS(NAME)};

struct CUfunc_st {
    sl_cu_module module;
    sl_cuda_kernel kernel;
};

struct CUmod_st {
    sim_object object;
    struct CUfunc_st functions[SL_CUDA_KERNEL_COUNT];
};

typedef struct grid_launch {
    sl_cuda_kernel kernel;
    uint32_t blocks;
    sl_launch launch;
} grid_launch;

unsigned cuModuleLoadData(sl_cu_module *module, const void *image)
{
    SIM_ENTER(cuModuleLoadData, SIM_NO_CAPTURE);
    bool cubin = strncmp(image, "simulated sm_", strlen("simulated sm_")) == 0;
    if (!cubin && strncmp(image, "simulated compute_", strlen("simulated compute_")) != 0)
        return INVALID_IMAGE;
    int target = (int)strtol(strchr(image, '_') + 1, nullptr, 10),
        device_architecture = sim_get_architecture(sim_get_current_device());
    if (target > device_architecture || (cubin && target / 10 != device_architecture / 10))
        return NO_BINARY_FOR_GPU;
    *module = sim_create_object("module", sim_get_current_device(), sizeof **module);
    return 0;
}

unsigned cuModuleUnload(sl_cu_module module)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuModuleUnload, SIM_NO_CAPTURE);
    sim_destroy_object(module, "module");
    return status;
}

unsigned cuModuleGetFunction(sl_cu_function *function, sl_cu_module module, const char *name)
{
    SIM_ENTER(cuModuleGetFunction, SIM_CONTEXT);
    sim_check_handle(module, "module");
    for (sl_cuda_kernel kernel = 0; kernel < SL_CUDA_KERNEL_COUNT; kernel++)
        if (strcmp(name, kernel_names[kernel]) == 0) {
            module->functions[kernel] = (struct CUfunc_st){module, kernel};
            *function = &module->functions[kernel];
            return 0;
        }
    return NOT_FOUND;
}

/* Most kernels use their op's operand sizes. The switch lists the exceptions. */
static sl_op_sizes get_operand_sizes(const grid_launch *g)
{
    const sl_launch *k = &g->launch;
    sl_op_sizes sizes = sl_op_get_sizes(&k->op);
    switch (g->kernel) {
    case SL_KERNEL_normalize_bytes:
    case SL_KERNEL_bias_relu_epilogue:
        return (sl_op_sizes){{k->period}, {k->count}};
    case SL_KERNEL_to_bfloat16:
    case SL_KERNEL_count_labels:
    case SL_KERNEL_reduce_sum:
        return (sl_op_sizes){{k->count, 1}, {1}};
    case SL_KERNEL_partial_sum_squares:
        return (sl_op_sizes){{k->count}, {g->blocks}};
    case SL_KERNEL_softmax_losses:
        sizes.out[0] = k->count;
        return sizes;
    case SL_KERNEL_multibox_losses:
        sizes.out[0] = g->blocks;
        return sizes;
    default:
        return sizes;
    }
}

/* Known only for some launches. The op suite's guard regions check the rest. */
static size_t get_scratch_size(const grid_launch *g)
{
    if (g->kernel == SL_KERNEL_mean_bfloat16)
        return (size_t)g->launch.count * g->launch.parts * sizeof(uint16_t);
    bool is_bfloat16 = g->kernel == SL_KERNEL_to_bfloat16 || g->kernel == SL_KERNEL_bias_relu_epilogue;
    return (size_t)g->launch.count *
           (is_bfloat16 ? sizeof(uint16_t) : g->kernel == SL_KERNEL_normalize_bytes);
}

static void run_launch(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    grid_launch g = *(const grid_launch *)work->arguments;
    for (int i = 0; i < SL_OP_INPUTS; i++)
        g.launch.in[i] = pointers[i];
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        g.launch.out[i] = pointers[FIRST_OUTPUT_SPAN + i];
    g.launch.scratch = pointers[SCRATCH_SPAN];
    sim_run_kernel(g.kernel, g.blocks, &g.launch);
}

unsigned cuLaunchKernel(sl_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        sl_cu_stream stream, void **arguments, void **extra)
{
    SIM_ENTER(cuLaunchKernel, SIM_CONTEXT);
    SIM_REQUIRE(grid_x > 0 && grid_x <= INT32_MAX, "a grid of %u blocks", grid_x);
    SIM_REQUIRE(grid_y == 1 && grid_z == 1 && block_x == SL_BLOCK && block_y == 1 && block_z == 1 &&
                    !shared_bytes && arguments && !extra,
                "the launch configuration differs from launch.h");
    grid_launch g = {function->kernel, grid_x, *(const sl_launch *)arguments[0]};
    sim_work work = {
        kernel_names[g.kernel], run_launch, {{0}}, function->module, "module", &g, sizeof g, nullptr};
    sl_op_sizes sizes = get_operand_sizes(&g);
    size_t alignment = sizeof(float) * (g.launch.vectorized ? SL_VECTOR_WIDTH : 1);
    for (int i = 0; i < SL_OP_INPUTS; i++)
        work.spans[i] =
            (sim_span){(uintptr_t)g.launch.in[i], sizes.in[i] * sizeof(float), alignment, .written = false};
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        work.spans[FIRST_OUTPUT_SPAN + i] =
            (sim_span){(uintptr_t)g.launch.out[i], sizes.out[i] * sizeof(float), alignment, .written = true};
    work.spans[SCRATCH_SPAN] =
        (sim_span){(uintptr_t)g.launch.scratch, get_scratch_size(&g), 16, .written = true};
    sim_submit(stream, &work);
    return 0;
}
