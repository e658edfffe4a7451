/* GEMM. A task packs a few panels of B, one k block at a time, and multiplies rows of A by them. */
#include "train/backend/cpu/kernels/gemm_microkernel.h"
#include "train/backend/cpu/kernels/packing.h"

enum { MAX_K_BLOCK = 256, PACKED_FLOATS = 48 << 10, ROW_BLOCK = 48 };

typedef struct matmul_job {
    const sl_call *call;
    panel_layout panels;
    size_t panels_per_task, column_tasks, rows_per_task, k_block;
    size_t packed_size; /* For each worker. */
    float *packed;
} matmul_job;

static matmul_job plan_matmul(const sl_matmul *shape, int threads, scratch_allocator *scratch)
{
    matmul_job job = {.panels = plan_panels(shape->n)};
    size_t target_tasks = threads > 1 ? 4 * (size_t)threads : 1, count = job.panels.count;
    /* With few rows, reading B dominates, and long contiguous reads are fastest. */
    job.k_block = choose_chunk_size(
        shape->k, shape->transpose_b ? MAX_K_BLOCK : SL_MIN(4 * (ptrdiff_t)shape->m + 8, MAX_K_BLOCK), 1);
    job.panels_per_task =
        SL_MIN(SL_DIV_UP(count, target_tasks), PACKED_FLOATS / job.k_block / job.panels.width);
    job.column_tasks = SL_DIV_UP(count, job.panels_per_task);
    size_t row_tasks = SL_DIV_UP((size_t)threads, job.column_tasks);
    job.rows_per_task = choose_row_block(shape->m, shape->m, row_tasks);
    job.packed_size = pad_worker_stride(job.panels_per_task * job.panels.width * job.k_block);
    job.packed = alloc_scratch(scratch, threads * job.packed_size);
    return job;
}

static void pack_b(const matmul_job *job, span columns, span k_range, float *packed)
{
    const sl_matmul *shape = &job->call->op->matmul;
    ptrdiff_t width = job->panels.width, length = k_range.end - k_range.first;
    const float *b = job->call->in[1];
    /* A few rows at a time keeps the reads of a wide B sequential. */
    ptrdiff_t k_step = shape->transpose_b ? length : 8;
    for (ptrdiff_t k = 0; k < length; k += k_step) {
        for (ptrdiff_t panel = columns.first; panel < columns.end; panel++) {
            float *to = packed + ((panel - columns.first) * length + k) * width;
            int count = get_panel_columns(job->panels, panel);
            if (shape->transpose_b)
                transpose_matrix(b + panel * width * shape->k + k_range.first, shape->k, to, width, count,
                                 length);
            else
                copy_rows(b + (k_range.first + k) * shape->n + panel * width, shape->n, to, width,
                          SL_MIN(k_step, length - k), count);
        }
    }
}

static void prefetch_b(prefetch_queue *prefetch, const matmul_job *job, span columns, span k_range,
                       ptrdiff_t rows)
{
    const sl_matmul *shape = &job->call->op->matmul;
    ptrdiff_t first = columns.first * job->panels.width,
              count = SL_MIN(columns.end * job->panels.width, shape->n) - first;
    reset_prefetch(prefetch);
    if (shape->transpose_b)
        enqueue_prefetch(prefetch, job->call->in[1], first * shape->k + k_range.first, get_length(k_range),
                         shape->k, count);
    else
        enqueue_prefetch(prefetch, job->call->in[1], k_range.first * shape->n + first, count, shape->n,
                         get_length(k_range));
    set_prefetch_rate(prefetch, estimate_gemm_iterations(rows, count, job->k_block), LINE_BYTES);
}

static void prefetch_c(prefetch_queue *prefetch, const matmul_job *job, span columns, ptrdiff_t row,
                       ptrdiff_t rows)
{
    const sl_matmul *shape = &job->call->op->matmul;
    ptrdiff_t count = get_length(columns) * job->panels.width;
    reset_prefetch(prefetch);
    enqueue_prefetch(prefetch, job->call->out[0], row * shape->n + columns.first * job->panels.width, count,
                     shape->n, SL_MIN(rows, shape->m - row));
    set_prefetch_rate(prefetch, estimate_gemm_iterations(rows, count, job->k_block), LINE_BYTES);
}

/* Copies some rows of A into `packed_a` if they need bfloat16 pairing, or if their k stride would cause cache
 * set conflicts. */
static void prepare_a(const matmul_job *job, ptrdiff_t row, span k_range, float *packed_a, gemm_args *p)
{
    const sl_matmul *shape = &job->call->op->matmul;
    const float *a = job->call->in[0];
    ptrdiff_t count = get_length(k_range);
    p->inner = (reduction_loop){p->bf16_pairs ? SL_DIV_UP(count, 2) : count,
                                shape->transpose_a ? ROW_BLOCK : 1, job->panels.width};
    p->a = packed_a;
    if (shape->transpose_a) {
        p->a_stride = 1;
        copy_rows(a + k_range.first * shape->m + row, shape->m, packed_a, ROW_BLOCK, count, p->rows);
        if (p->bf16_pairs)
            pack_bf16_halves(packed_a, count, ROW_BLOCK);
    } else if (p->bf16_pairs) {
        p->a_stride = MAX_K_BLOCK;
        copy_rows(a + row * shape->k + k_range.first, shape->k, packed_a, MAX_K_BLOCK, p->rows, count);
        for (ptrdiff_t i = 0; i < p->rows; i++)
            pack_bf16_halves(packed_a + i * MAX_K_BLOCK, count, 1);
    } else {
        p->a_stride = shape->k;
        p->a = a + row * shape->k + k_range.first;
    }
}

static void run_matmul_task(void *context, size_t task, int worker)
{
    const matmul_job *job = context;
    const sl_call *call = job->call;
    const sl_matmul *shape = &call->op->matmul;
    span columns = get_chunk(job->panels.count, job->panels_per_task, task % job->column_tasks);
    span rows = get_chunk(shape->m, job->rows_per_task, task / job->column_tasks);
    float *packed = job->packed + worker * job->packed_size, packed_a[MAX_K_BLOCK * ROW_BLOCK + LANES];
    ptrdiff_t width = job->panels.width;
    bool store_bound = shape->k <= MAX_K_BLOCK / 4;
    prefetch_queue prefetch;
    gemm_args p = {.c_stride = shape->n,
                   .outer = SINGLE_ITERATION,
                   .middle = SINGLE_ITERATION,
                   .bf16_pairs = call->device->format == SL_BF16,
                   .prefetch = &prefetch};

    for (size_t k_block_index = 0; k_block_index * job->k_block < (size_t)shape->k; k_block_index++) {
        span k_range = get_chunk(shape->k, job->k_block, k_block_index);
        pack_b(job, columns, k_range, packed);
        for (ptrdiff_t panel = 0; p.bf16_pairs && panel < get_length(columns); panel++)
            pack_bf16_halves(packed + panel * get_length(k_range) * width, get_length(k_range), width);
        prefetch_b(&prefetch, job, columns, get_chunk(shape->k, job->k_block, k_block_index + 1),
                   get_length(rows));
        p.accumulate = k_block_index > 0;
        p.relu = call->op->relu && k_range.end == shape->k;
        for (ptrdiff_t row = rows.first; row < rows.end; row += p.rows) {
            p.rows = SL_MIN(store_bound ? ROW_MULTIPLE : ROW_BLOCK, rows.end - row);
            if (store_bound)
                prefetch_c(&prefetch, job, columns, row + p.rows, p.rows);
            prepare_a(job, row, k_range, packed_a, &p);
            for (ptrdiff_t panel = columns.first; panel < columns.end; panel++) {
                p.b = packed + (panel - columns.first) * get_length(k_range) * width;
                p.c = call->out[0] + row * shape->n + panel * width;
                p.bias = call->in[2] && k_block_index == 0 ? call->in[2] + panel * width : nullptr;
                p.columns = get_panel_columns(job->panels, panel);
                run_microkernel(&p);
            }
        }
    }
}

static size_t get_matmul_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_matmul(&op->matmul, device->threads, &scratch);
    return get_allocated_bytes(&scratch);
}

static void run_matmul(const sl_call *call)
{
    matmul_job job =
        plan_matmul(&call->op->matmul, call->device->threads, &(scratch_allocator){.base = call->scratch});
    job.call = call;
    sl_cpu_run_parallel(call, job.column_tasks * SL_DIV_UP(call->op->matmul.m, job.rows_per_task),
                        run_matmul_task, &job);
}

const sl_kernel ISA(matmul) = {.name = "tiles", .scratch = get_matmul_scratch_size, .run = run_matmul};
