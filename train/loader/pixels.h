/* The loader's inner loops: converts a Datum's planes to interleaved floats or bytes. */
#ifndef SL_LOADER_PIXELS_H
#define SL_LOADER_PIXELS_H

#include "formats/caffe/record.h"

/* Each value becomes (value - mean) * scale, rounded as Caffe rounds it. */
typedef struct sl_normalization {
    const float *mean_image;  /* Laid out as the Datum is. If NULL... */
    const float *mean_values; /* ...one for each channel. */
    float scale;
} sl_normalization;

typedef struct sl_crop {
    int top, left, height, width;
    bool mirror;
} sl_crop;

/* Writes [height][width][channels] floats. The Datum is not encoded, and the window lies inside it. */
void sl_pixels_convert(const sl_datum *datum, const sl_crop *window, const sl_normalization *normalization,
                       float *out);
/* Likewise, but writes the Datum's bytes unchanged. */
void sl_pixels_copy(const sl_datum *datum, const sl_crop *window, uint8_t *out);

/* Rounds to the nearest byte. `values` must range from 0 to 255. */
void sl_pixels_round(const float *restrict values, size_t count, uint8_t *restrict out);

#endif
