/* Fused resize, color distortion and normalization of an image in one pass, directly into a batch. */
#ifndef SL_LOADER_RENDER_H
#define SL_LOADER_RENDER_H

#include "common/image/image.h"
#include "train/loader/resample_filter.h"

/* Fields are in order of application. Only brightness and contrast apply unless there are three channels. */
typedef struct sl_distortion {
    float brightness, early_contrast, saturation;
    float hue; /* In units of 60 degrees, from 0 to 6. */
    float late_contrast;
    int order[3]; /* The destination of each channel. */
} sl_distortion;

#define SL_NO_DISTORTION ((sl_distortion){0, 1, 1, 0, 1, {0, 1, 2}})

typedef struct sl_render_job {
    const sl_image
        *source;   /* Holds at least the pixels that the taps read, and SL_IMAGE_PADDING after them. */
    int left, top; /* Of its first pixel. */
    const sl_taps *x, *y;
    sl_distortion distortion;
    const float *fill, *padding, *mean; /* One for each channel. */
    float scale;
} sl_render_job;

enum { SL_RENDER_BAND = 16 };

/* The renderer's padded stride for rows of `floats` values. */
static inline size_t sl_render_get_stride(size_t floats)
{
    return SL_ROUND_UP(floats, SL_RENDER_BAND) | SL_RENDER_BAND;
}

static inline size_t sl_render_get_scratch_count(const sl_render_job *job)
{
    size_t in = sl_render_get_stride((size_t)(job->x->end - job->x->first) * job->source->channels);
    size_t out = sl_render_get_stride((size_t)job->x->count * job->source->channels);
    return SL_RENDER_BAND * (2 * in + 2 * out + 1) + 4 * out;
}

/* Writes [y->count][x->count][channels] floats. */
typedef void sl_renderer(const sl_render_job *job, float *scratch, float *out);
sl_renderer sl_render_portable, sl_render_avx2, sl_render_avx512;

#endif
