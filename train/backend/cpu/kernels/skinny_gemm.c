/* Skinny GEMM: a few rows times a transposed B, as in InnerProduct with a small batch. Computing the
 * transposed product reads B once, sequentially and without packing: B supplies the rows, and A is the one
 * panel. */
#include "train/backend/cpu/kernels/gemm_microkernel.h"
#include "train/backend/cpu/kernels/packing.h"

enum { MAX_K_BLOCK = 256, OUTPUT_BLOCK = 24 };

static bool is_skinny_gemm(const sl_op *op)
{
    return !op->matmul.transpose_a && op->matmul.transpose_b && op->matmul.m <= 2 * MAX_PANEL_WIDTH;
}

static bool is_skinny_gemm_preferred(const sl_op *op)
{
    return op->matmul.n >= 4 * op->matmul.m && (op->matmul.m <= LANES || op->matmul.m % LANES == 0);
}

static size_t get_skinny_gemm_scratch_size(const sl_op *op, const sl_device *)
{
    panel_layout panels = plan_panels(op->matmul.m);
    return (size_t)panels.count * panels.width * op->matmul.k * sizeof(float);
}

static void run_transpose_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    ptrdiff_t k = call->op->matmul.k;
    panel_layout panels = plan_panels(call->op->matmul.m);
    span k_range = get_chunk(k, MAX_K_BLOCK, task);
    for (ptrdiff_t panel = 0; panel < panels.count; panel++)
        transpose_matrix(call->in[0] + panel * panels.width * k + k_range.first, k,
                         (float *)call->scratch + (panel * k + k_range.first) * panels.width, panels.width,
                         get_panel_columns(panels, panel), get_length(k_range));
}

static void run_skinny_gemm_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    const sl_matmul *shape = &call->op->matmul;
    panel_layout panels = plan_panels(shape->m);
    span outputs = get_chunk(shape->n, OUTPUT_BLOCK, task);
    float sums[OUTPUT_BLOCK * 3 * MAX_PANEL_WIDTH] = {0};
    gemm_args p = {.a = call->in[1] + outputs.first * shape->k,
                   .rows = get_length(outputs),
                   .a_stride = shape->k,
                   .c_stride = (ptrdiff_t)panels.count * panels.width,
                   .outer = SINGLE_ITERATION,
                   .middle = SINGLE_ITERATION,
                   .inner = {shape->k, 1, panels.width}};
    for (ptrdiff_t panel = 0; panel < panels.count; panel++) {
        p.b = (float *)call->scratch + panel * shape->k * panels.width;
        p.c = sums + panel * panels.width;
        p.columns = get_panel_columns(panels, panel);
        run_microkernel(&p);
    }
    for (ptrdiff_t row = 0; row < shape->m; row++) {
        for (ptrdiff_t i = outputs.first; i < outputs.end; i++) {
            float y = sums[(i - outputs.first) * p.c_stride + row] + (call->in[2] ? call->in[2][i] : 0);
            call->out[0][row * shape->n + i] = call->op->relu && y < 0 ? 0 : y;
        }
    }
}

static void run_skinny_gemm(const sl_call *call)
{
    sl_cpu_run_parallel(call, SL_DIV_UP(call->op->matmul.k, MAX_K_BLOCK), run_transpose_task, (void *)call);
    sl_cpu_run_parallel(call, SL_DIV_UP(call->op->matmul.n, OUTPUT_BLOCK), run_skinny_gemm_task,
                        (void *)call);
}

const sl_kernel ISA(skinny_gemm) = {.name = "skinny_gemm",
                                    .accepts = is_skinny_gemm,
                                    .is_preferred = is_skinny_gemm_preferred,
                                    .scratch = get_skinny_gemm_scratch_size,
                                    .run = run_skinny_gemm};
