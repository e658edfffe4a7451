/* Software prefetch: each iteration of an inner loop prefetches a little of the upcoming data, so that
 * arithmetic overlaps with memory access. It affects only speed. */
#ifndef SL_BACKEND_CPU_KERNELS_PREFETCH_H
#define SL_BACKEND_CPU_KERNELS_PREFETCH_H

#include "train/backend/cpu/kernels/kernels.h"

enum { MAX_PREFETCH_RANGES = 12, LINE_BYTES = LINE_FLOATS * sizeof(float) };

/* `rows` strided rows of `bytes`. Addresses are integers, since a prefetch may run past an array. */
typedef struct prefetch_range {
    uintptr_t address;
    ptrdiff_t bytes, stride, rows;
} prefetch_range;

typedef struct prefetch_queue {
    prefetch_range ranges[MAX_PREFETCH_RANGES];
    int count, next;
    ptrdiff_t total, consumed; /* Bytes enqueued, and bytes prefetched of the current row. */
    ptrdiff_t step;            /* Bytes per iteration. */
} prefetch_queue;

INLINE void reset_prefetch(prefetch_queue *prefetch)
{
    prefetch->count = prefetch->next = 0;
    prefetch->total = prefetch->consumed = prefetch->step = 0;
}

/* Lengths are in floats. `values` may be NULL. */
INLINE void enqueue_prefetch(prefetch_queue *prefetch, const float *values, ptrdiff_t start, ptrdiff_t length,
                             ptrdiff_t stride, ptrdiff_t rows)
{
    const ptrdiff_t size = sizeof *values;
    if (!values || prefetch->count == MAX_PREFETCH_RANGES || length <= 0 || rows <= 0)
        return;
    prefetch_range next = {(uintptr_t)values + start * size, length * size, stride * size, rows};
    prefetch->ranges[prefetch->count++] =
        length == stride ? (prefetch_range){next.address, next.bytes * rows, 0, 1} : next;
    prefetch->total += next.bytes * rows;
}

/* Distributes the queue over `iterations`, at most `max_bytes` in each. */
INLINE void set_prefetch_rate(prefetch_queue *prefetch, size_t iterations, ptrdiff_t max_bytes)
{
    prefetch->step =
        SL_MIN((prefetch->total + prefetch->total / 8) / (ptrdiff_t)SL_MAX(iterations, 1) + 1, max_bytes);
}

typedef struct prefetch_cursor {
    uintptr_t address;
    ptrdiff_t step;
} prefetch_cursor;

/* Reserves what to prefetch in the next `iterations`. If the queue is empty, the cursor stays at `idle`. */
INLINE prefetch_cursor reserve_prefetch(prefetch_queue *prefetch, ptrdiff_t iterations, const void *idle)
{
    if (!prefetch || prefetch->next == prefetch->count)
        return (prefetch_cursor){(uintptr_t)idle, 0};
    prefetch_range *current = &prefetch->ranges[prefetch->next];
    prefetch_cursor cursor = {current->address + prefetch->consumed, prefetch->step};
    prefetch->consumed += iterations * prefetch->step;
    if (prefetch->consumed >= current->bytes) {
        prefetch->consumed = 0;
        current->address += current->stride;
        prefetch->next += --current->rows == 0;
    }
    return cursor;
}

/* For steps of at most a cache line. */
INLINE void prefetch_next(prefetch_cursor *cursor)
{
    __builtin_prefetch((const void *)cursor->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
    cursor->address += cursor->step;
}

INLINE void prefetch_lines(prefetch_cursor *cursor)
{
    prefetch_cursor lines = {cursor->address, LINE_BYTES};
    for (cursor->address += cursor->step; lines.address < cursor->address;)
        prefetch_next(&lines);
}

#endif
