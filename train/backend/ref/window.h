/* The window of inputs that one output of pooling or LRN depends on. */
#ifndef SL_BACKEND_REF_WINDOW_H
#define SL_BACKEND_REF_WINDOW_H

#include "common/base/checked_math.h"

typedef struct span {
    int64_t first, count;
} span;

/* The inputs of one output: ranges of rows, columns and channels within one image. */
typedef struct input_window {
    span rows, columns, channels;
    size_t image_start, width, depth;
    double divisor; /* For a mean, which counts padding too. */
} input_window;

static inline span clip_span(int64_t first, int64_t count, int64_t size)
{
    int64_t start = SL_MAX(first, 0), end = SL_MIN(first + count, size);
    return (span){start, SL_MAX(end - start, 0)};
}

static inline size_t count_window_inputs(const input_window *b)
{
    return b->rows.count * b->columns.count * b->channels.count;
}

/* The tensor offset of the window's i-th input, in row-major order. */
static inline size_t get_window_offset(const input_window *b, size_t i)
{
    size_t pixel = i / b->channels.count;
    size_t row = b->rows.first + pixel / b->columns.count,
           column = b->columns.first + pixel % b->columns.count;
    return b->image_start + (row * b->width + column) * b->depth + b->channels.first + i % b->channels.count;
}

#endif
