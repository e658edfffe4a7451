/* Resampling filter taps: the source pixels and weights of each output pixel along one axis, with OpenCV's
 * interpolations. */
#ifndef SL_LOADER_RESAMPLE_FILTER_H
#define SL_LOADER_RESAMPLE_FILTER_H

#include "train/loader/geometry.h"

typedef struct sl_tap_run {
    int first, count; /* Source pixels. The count is 0 outside the image. */
    float coverage;   /* The fraction of the pixel inside the image; the rest is an expansion's fill. */
    bool is_padding;
} sl_tap_run;

/* Zero it before first use. Its memory is reused between images. */
typedef struct sl_taps {
    int count; /* Of output pixels. */
    sl_tap_run *runs;
    float *weights; /* [count][max_taps]. Those of a run sum to 1. */
    int max_taps;
    int first, end; /* Of the source pixels that any run reads. Equal if there is none. */
    size_t run_capacity, weight_capacity;
} sl_taps;

/* Source pixels are indexed in the decoded image, which is `reduction` times smaller than in `geometry`. */
sl_status sl_taps_compute(sl_taps *taps, const sl_geometry *geometry, bool horizontal, int reduction,
                          sl_error *err);
void sl_taps_free(sl_taps *taps);

#endif
