/* Shared by the Winograd convolutions. Groups run sequentially.
 *
 * Each has two schedules. Small filters are transformed all at once, and blocks of tiles stream through the
 * cache. For large filters, a chunk of tiles stays in the cache and the filters stream. */
#ifndef SL_CPU_WINOGRAD_H
#define SL_CPU_WINOGRAD_H

#include "train/backend/cpu/kernels/gemm_microkernel.h"
#include "train/backend/cpu/kernels/winograd_transform.h"

enum { MAX_SMALL_FILTER_FLOATS = 9 << 18 }; /* This many transformed values stay in the L3 cache. */

/* One group's convolution from `source` to `result`. The input gradient is a convolution too, of dy with
 * flipped filters. The weight gradient only reads `result`. */
typedef struct winograd_tiling {
    const winograd_variant *transform;
    int point_count;
    tiled_images source, result;
    size_t tiles;
    ptrdiff_t source_channels, result_channels;
    ptrdiff_t source_width, result_width; /* The channel counts, rounded up to whole vectors. */
    /* For the input gradient of small, unpadded images: tiles come from dy, which is smaller, and each is
     * added to a patch of the result. Tasks then take whole images. */
    bool scatters;
    bool reduces_channels; /* The GEMM reduces over channels, not tiles. */
    bool caches_filters;   /* In the call's cache. */
} winograd_tiling;

/* Uses the cheapest variant. */
#define choose_winograd_tiling ISA(choose_winograd_tiling)
winograd_tiling choose_winograd_tiling(const sl_op *op);
#define is_winograd_supported ISA(is_winograd_supported)
bool is_winograd_supported(const sl_op *op);
#define is_winograd_preferred ISA(is_winograd_preferred)
bool is_winograd_preferred(const sl_op *op);
/* The estimated time for one group, in multiplications. */
#define estimate_winograd_cost ISA(estimate_winograd_cost)
double estimate_winograd_cost(const sl_op *op);

INLINE void select_group(winograd_tiling *t, ptrdiff_t group)
{
    t->source.channels = (span){group * t->source_channels, (group + 1) * t->source_channels};
    t->result.channels = (span){group * t->result_channels, (group + 1) * t->result_channels};
}

INLINE tiled_images get_panel_images(tiled_images images, panel_layout panels, ptrdiff_t panel)
{
    images.channels.first += panel * panels.width;
    images.channels.end = images.channels.first + get_panel_columns(panels, panel);
    return images;
}

INLINE transformed_tiles offset_by_items(transformed_tiles tiles, ptrdiff_t item)
{
    tiles.data += item * tiles.item_stride;
    return tiles;
}

#endif
