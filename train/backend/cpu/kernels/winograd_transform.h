/* Winograd's minimal filtering. A tile of output and a filter each become side x side "points", where
 * side = tile + filter - 1, and multiply point by point: for F(4,3), 36 products in place of 144. Vectors run
 * along channels. */
#ifndef SL_CPU_WINOGRAD_TRANSFORM_H
#define SL_CPU_WINOGRAD_TRANSFORM_H

#include "train/backend/cpu/kernels/epilogue.h"

enum { MAX_TILE_SIDE = 9, MAX_FILTER_SIZE = 5 };

/* A dilated convolution is an undilated one on each of `dilation` interleaved grids, which have `tiles`
 * each. */
typedef struct tiled_axis {
    int size, start; /* The first tile starts at or before 0 if the input is padded. */
    int dilation, tiles;
} tiled_axis;

/* A channel range of a batch of images that is split into tiles. */
typedef struct tiled_images {
    float *pixels;
    const float *prologue;
    span channels;
    int pixel_stride;
    tiled_axis y, x;
} tiled_images;

/* Transformed values: item i's channel c at point p is data[p * point_stride + i * item_stride + c]. */
typedef struct transformed_tiles {
    float *data;
    ptrdiff_t point_stride, item_stride;
} transformed_tiles;

/* Tap (y, x) of item i's channel c is data[i * item_stride + (y * size + x) * tap_stride + c]. */
typedef struct filter_view {
    float *data;
    ptrdiff_t item_stride, tap_stride;
    int items, channels;
} filter_view;

/* What the output transform applies to its results. `bias` covers all channels. */
typedef struct output_options {
    const float *bias;
    bool relu;
    const conv_epilogue *epilogue;
    size_t slot;
} output_options;

typedef struct winograd_variant {
    int side, size, tile;
    float cost;       /* Of transforming one value, in multiplications. */
    int max_channels; /* Rounding error grows with the square root of the channel count, to about 6e-5 here.
                       */
    /* Transforms the side x side input patches of the tiles, zero-padded. */
    void (*transform_inputs)(const tiled_images *images, span tiles, transformed_tiles to);
    /* Transforms tiles of dy, zero-padded. Also adds their pixels to `sums` unless it is NULL. */
    void (*transform_gradients)(const tiled_images *images, span tiles, transformed_tiles to, float *sums);
    void (*transform_filters)(filter_view from, transformed_tiles to);
    void (*inverse_transform_outputs)(transformed_tiles from, const tiled_images *images, span tiles,
                                      output_options output);
    /* The transpose of transform_inputs(): adds to the overlapping patches. */
    void (*add_patches)(transformed_tiles from, const tiled_images *images, span tiles);
    void (*inverse_transform_filters)(transformed_tiles from, filter_view to, bool accumulate);
} winograd_variant;

/* Terminated by an entry whose `side` is 0. */
#define winograd_variants ISA(winograd_variants)
extern const winograd_variant winograd_variants[];

/* Prefetches the `count` x `count` patches of `pixels`, laid out as `images`. */
#define prefetch_tiles ISA(prefetch_tiles)
void prefetch_tiles(prefetch_queue *prefetch, const float *pixels, const tiled_images *images, span tiles,
                    int tile, int count);

#endif
