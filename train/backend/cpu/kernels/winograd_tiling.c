/* The cost model that selects a Winograd variant from the shapes. */
#include "train/backend/cpu/kernels/winograd.h"

enum {
    MAX_CACHED_TILES = 1024,  /* With more, transforming the filters again has negligible cost. */
    MAX_SCATTERED_TILES = 48, /* Per image. */
    FILTER_COST = 24,         /* In multiplications, to transform a filter's value at one point, */
    FETCH_COST = 20,          /* or to fetch it from main memory. */
};

static void tile_axis(const sl_window *window, bool flipped, int tile, tiled_axis *source, tiled_axis *result)
{
    int size = flipped ? window->in : window->out, step = window->dilation;
    *result = (tiled_axis){size, 0, step, SL_DIV_UP(SL_DIV_UP(size, step), tile)};
    *source =
        (tiled_axis){flipped ? window->out : window->in,
                     flipped ? window->pad - (window->kernel - 1) * step : -window->pad, step, result->tiles};
}

static winograd_tiling make_tiling(const sl_op *op, const winograd_variant *transform, bool scatters)
{
    const sl_conv *conv = &op->conv;
    bool flipped = op->kind == SL_OP_CONV_BACKWARD_DATA;
    winograd_tiling t = {.transform = transform,
                         .point_count = transform->side * transform->side,
                         .source.pixel_stride = flipped ? conv->out_channels : conv->channels,
                         .result.pixel_stride = flipped ? conv->channels : conv->out_channels};
    tiled_images *patches = scatters ? &t.result : &t.source, *tiles = scatters ? &t.source : &t.result;
    tile_axis(&conv->h, flipped && !scatters, transform->tile, &patches->y, &tiles->y);
    tile_axis(&conv->w, flipped && !scatters, transform->tile, &patches->x, &tiles->x);
    t.scatters = scatters;
    t.tiles = (size_t)conv->batch * t.result.y.tiles * conv->h.dilation * t.result.x.tiles * conv->w.dilation;
    t.source_channels = t.source.pixel_stride / conv->groups;
    t.result_channels = t.result.pixel_stride / conv->groups;
    t.source_width = SL_ROUND_UP(t.source_channels, LANES);
    t.result_width = SL_ROUND_UP(t.result_channels, LANES);
    t.reduces_channels = op->kind != SL_OP_CONV_BACKWARD_WEIGHTS;
    t.caches_filters = op->constant_weights && conv->groups == 1 && t.tiles <= MAX_CACHED_TILES;
    return t;
}

static double estimate_tiling_cost(const winograd_tiling *t)
{
    if (t->reduces_channels && t->source_channels > t->transform->max_channels)
        return INFINITY;
    double weights = (double)t->source_channels * (double)t->result_width, tiles = (double)t->tiles;
    double transform_cost = t->transform->cost * tiles * (double)(t->source_width + t->result_width);
    double per_weight =
        t->caches_filters ? SL_MAX(tiles + FETCH_COST / 4.0, FETCH_COST) : tiles + FILTER_COST;
    return t->point_count * (weights * per_weight + transform_cost);
}

static bool can_scatter(const sl_op *op, const winograd_tiling *t)
{
    return op->kind == SL_OP_CONV_BACKWARD_DATA && op->conv.groups == 1 &&
           t->tiles / op->conv.batch <= MAX_SCATTERED_TILES &&
           t->point_count * t->source_width * t->result_width <= MAX_SMALL_FILTER_FLOATS;
}

winograd_tiling choose_winograd_tiling(const sl_op *op)
{
    winograd_tiling best = {0};
    for (const winograd_variant *transform = winograd_variants; transform->side; transform++) {
        for (int scatters = 0; scatters < 2 && transform->size == op->conv.h.kernel; scatters++) {
            winograd_tiling t = make_tiling(op, transform, scatters);
            if (scatters ? can_scatter(op, &t) && 1.1 * estimate_tiling_cost(&t) < estimate_tiling_cost(&best)
                         : !best.transform || estimate_tiling_cost(&t) < estimate_tiling_cost(&best))
                best = t;
        }
    }
    return best;
}

/* A dilation beyond the image would leave most tiles empty. */
static bool is_tileable(const sl_window *window)
{
    return window->kernel >= 3 && window->kernel <= MAX_FILTER_SIZE && window->stride == 1 &&
           window->dilation <= SL_MIN(window->in, window->out);
}

bool is_winograd_supported(const sl_op *op)
{
    return is_tileable(&op->conv.h) && is_tileable(&op->conv.w) && op->conv.h.kernel == op->conv.w.kernel;
}

double estimate_winograd_cost(const sl_op *op)
{
    winograd_tiling t = choose_winograd_tiling(op);
    return estimate_tiling_cost(&t);
}

bool is_winograd_preferred(const sl_op *op)
{
    winograd_tiling t = choose_winograd_tiling(op);
    double pixels = (double)op->conv.batch * t.result.y.size * t.result.x.size;
    double weights =
        (double)op->conv.h.kernel * op->conv.w.kernel * (double)(t.source_channels * t.result_width);
    return estimate_tiling_cost(&t) < 0.9 * weights * (pixels + FETCH_COST / 4.0);
}
