/* The CPU kernels' declarations, scratch allocation and work partitioning. */
#ifndef SL_CPU_KERNELS_H
#define SL_CPU_KERNELS_H

#include "common/platform/vector.h"
#include "train/backend/cpu/cpu.h"

extern const sl_kernel ISA(fill), ISA(add), ISA(unary), ISA(unary_backward), ISA(dropout), ISA(update);
extern const sl_kernel ISA(sum_squares), ISA(batched_transpose), ISA(matmul), ISA(skinny_gemm);
extern const sl_kernel ISA(direct), ISA(direct_weights), ISA(space_to_depth);
extern const sl_kernel ISA(binary), ISA(maximum_backward), ISA(concat), ISA(slice), ISA(normalize);
extern const sl_kernel ISA(winograd), ISA(winograd_weights), ISA(depthwise), ISA(depthwise_weights);
extern const sl_kernel ISA(sum), ISA(tile), ISA(gather), ISA(scatter), ISA(prelu);
extern const sl_kernel ISA(pool), ISA(pool_backward), ISA(lrn);
extern const sl_kernel ISA(moments), ISA(affine), ISA(affine_sums), ISA(affine_backward);
extern const sl_kernel ISA(softmax), ISA(softmax_backward), ISA(softmax_loss), ISA(softmax_loss_backward);

enum {
    LINE_FLOATS = 16,   /* Floats in a cache line. */
    TASK_FLOATS = 8192, /* Streaming this many floats amortizes the overhead of a task. */
};

/* A bump allocator over the scratch space. With a NULL `base` it only measures, so one function both sizes
 * and lays out the space. */
typedef struct scratch_allocator {
    float *base;
    size_t used;
} scratch_allocator;

INLINE float *alloc_scratch(scratch_allocator *allocator, size_t floats)
{
    size_t start = allocator->used;
    allocator->used += SL_ROUND_UP(floats, LINE_FLOATS);
    return allocator->base ? allocator->base + start : nullptr;
}

/* The stride between workers' buffers of `floats`. Hardware prefetchers run over a hundred strides ahead of a
 * loop, and would keep stealing the next worker's cache lines. The padding is never touched. */
INLINE size_t pad_worker_stride(size_t floats)
{
    return SL_ROUND_UP(floats + SL_MIN(4 * floats, 512 << 10), LINE_FLOATS);
}

INLINE size_t get_allocated_bytes(const scratch_allocator *allocator)
{
    return allocator->used * sizeof(float);
}

typedef struct span {
    ptrdiff_t first, end;
} span;

INLINE ptrdiff_t get_length(span items)
{
    return items.end - items.first;
}

/* Part `index` of `count` items split into `parts` whose sizes differ by at most one. */
INLINE span split_evenly(size_t count, size_t parts, size_t index)
{
    return (span){(ptrdiff_t)(count * index / parts), (ptrdiff_t)(count * (index + 1) / parts)};
}

/* Chunk `index` of `count` items split into chunks of `length`. */
INLINE span get_chunk(size_t count, size_t length, size_t index)
{
    return (span){(ptrdiff_t)(index * length), (ptrdiff_t)SL_MIN(count, (index + 1) * length)};
}

/* The chunk size, rounded up to `multiple`, that splits `count` into the fewest equal chunks of about
 * `max_size`. */
INLINE ptrdiff_t choose_chunk_size(ptrdiff_t count, ptrdiff_t max_size, ptrdiff_t multiple)
{
    ptrdiff_t chunks = SL_DIV_UP(count, SL_MAX(max_size, 1));
    return SL_MIN(SL_ROUND_UP(SL_DIV_UP(count, chunks), multiple), count);
}

/* Rounds `floats` up to an odd number of cache lines, so that rows of this stride avoid cache set
 * conflicts. */
INLINE ptrdiff_t pad_to_odd_lines(size_t floats)
{
    return (ptrdiff_t)(SL_DIV_UP(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* The buffer for packed weights: the call's cache if `cached`, and otherwise scratch space. */
INLINE float *alloc_packed_weights(const sl_call *call, scratch_allocator *scratch, size_t floats,
                                   bool cached)
{
    return !cached ? alloc_scratch(scratch, floats) : call ? call->cache : nullptr;
}

/* The number of rows of `length` floats in one task. */
INLINE size_t get_rows_per_task(size_t length)
{
    return SL_DIV_UP(TASK_FLOATS, SL_MAX(length, 1));
}

#endif
