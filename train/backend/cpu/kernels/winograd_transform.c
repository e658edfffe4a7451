/* The Winograd transforms, by Toom-Cook: polynomials are evaluated at 0, at pairs +-r and, if the side is
 * even, at infinity, in that order. Every loop and coefficient below folds to a constant for each side. */
#include "train/backend/cpu/kernels/winograd_transform.h"

/* These had the least rounding error in a search; all are exact in binary. */
INLINE float get_root(const int side, const int pair)
{
    if (side == 6)
        return pair == 0 ? 0.625f : 1.5f;
    if (side == 7)
        return pair == 0 ? 0.625f : pair == 1 ? 1.25f : 2.25f;
    if (side == 9)
        return pair == 0 ? 0.5f : pair == 1 ? 0.875f : pair == 2 ? 1.25f : 4;
    return pair == 0 ? 1 : pair == 1 ? 2 : 0.5f;
}

INLINE int count_pairs(const int side)
{
    return (side - 1) / 2;
}

INLINE bool has_infinity(const int side)
{
    return side % 2 == 0;
}

INLINE float compute_power(float base, const int exponent)
{
    float result = 1;
    SL_UNROLL
    for (int i = 0; i < exponent; i++)
        result *= base;
    return result;
}

/* The coefficient of u^degree in the product of (u - r^2) over all pairs except `skipped`. */
INLINE float get_vanishing_coefficient(const int side, const int skipped, const int degree)
{
    float coefficients[MAX_TILE_SIDE / 2 + 1] = {0, 1}; /* Shifted by one, so that degree -1 reads 0. */
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++) {
        SL_UNROLL
        for (int i = MAX_TILE_SIDE / 2; i > 0 && pair != skipped; i--)
            coefficients[i] = coefficients[i - 1] - compute_power(get_root(side, pair), 2) * coefficients[i];
    }
    return coefficients[degree + 1];
}

/* The reciprocal of the product of a point's distances from the others. The filter transform applies it. */
INLINE float get_lagrange_scale(const int side, const int point)
{
    const int point_pair = point == 0 ? -1 : (point - 1) / 2;
    float square = point == 0 ? 0 : compute_power(get_root(side, point_pair), 2),
          distances = point == 0 ? 1 : 2 * square;
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++)
        distances *= pair == point_pair ? 1 : square - compute_power(get_root(side, pair), 2);
    return 1 / distances;
}

/* The sum of every second value from `first`, weighted by a vanishing polynomial's coefficients. */
INLINE vec compute_weighted_sum(const vec *values, const int first, const int side, const int skipped)
{
    const int degree = count_pairs(side) - (skipped >= 0);
    vec sum = values[first + 2 * degree];
    SL_UNROLL
    for (int i = 0; i < degree; i++)
        sum += get_vanishing_coefficient(side, skipped, i) * values[first + 2 * i];
    return sum;
}

/* B transposed: `side` inputs to `side` points. */
INLINE void interpolate_transposed(const vec *in, vec *out, const int side)
{
    out[0] = compute_weighted_sum(in, 0, side, -1);
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++) {
        vec odd = compute_weighted_sum(in, 1, side, pair), even = compute_weighted_sum(in, 2, side, pair);
        out[2 * pair + 1] = even + get_root(side, pair) * odd;
        out[2 * pair + 2] = even - get_root(side, pair) * odd;
    }
    if (has_infinity(side))
        out[side - 1] = compute_weighted_sum(in, 1, side, -1);
}

/* The transpose of compute_weighted_sum(). */
INLINE void scatter_weighted(vec value, vec *sums, const int first, const int side, const int skipped)
{
    const int degree = count_pairs(side) - (skipped >= 0);
    sums[first + 2 * degree] += value;
    SL_UNROLL
    for (int i = 0; i < degree; i++)
        sums[first + 2 * i] += get_vanishing_coefficient(side, skipped, i) * value;
}

/* B: `side` points to `side` inputs. */
INLINE void interpolate_polynomial(const vec *in, vec *out, const int side)
{
    SL_UNROLL
    for (int i = 0; i < side; i++)
        out[i] = -(vec){0}; /* Adding to negative zero is optimized away. */
    scatter_weighted(in[0], out, 0, side, -1);
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++) {
        scatter_weighted(in[2 * pair + 1] + in[2 * pair + 2], out, 2, side, pair);
        scatter_weighted(get_root(side, pair) * (in[2 * pair + 1] - in[2 * pair + 2]), out, 1, side, pair);
    }
    if (has_infinity(side))
        scatter_weighted(in[side - 1], out, 1, side, -1);
}

/* A, or G if scaled: `count` coefficients to `side` points. */
INLINE void evaluate_polynomial(const vec *in, const int count, vec *out, const int side, const bool scaled)
{
    out[0] = in[0] * (scaled ? get_lagrange_scale(side, 0) : 1);
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++) {
        float r = get_root(side, pair), scale = scaled ? get_lagrange_scale(side, 2 * pair + 1) : 1;
        vec halves[2] = {in[0] * scale, in[1] * (scale * r)};
        SL_UNROLL
        for (int i = 2; i < count; i++)
            halves[i % 2] += scale * compute_power(r, i) * in[i];
        out[2 * pair + 1] = halves[0] + halves[1];
        out[2 * pair + 2] = halves[0] - halves[1];
    }
    if (has_infinity(side))
        out[side - 1] = in[count - 1];
}

/* The transpose of evaluate_polynomial(). */
INLINE void evaluate_transposed(const vec *in, const int side, vec *out, const int count, const bool scaled)
{
    out[0] = in[0] * (scaled ? get_lagrange_scale(side, 0) : 1);
    if (has_infinity(side))
        out[count - 1] = in[side - 1];
    SL_UNROLL
    for (int pair = 0; pair < count_pairs(side); pair++) {
        float r = get_root(side, pair), scale = scaled ? get_lagrange_scale(side, 2 * pair + 1) : 1;
        vec halves[2] = {in[2 * pair + 1] + in[2 * pair + 2], in[2 * pair + 1] - in[2 * pair + 2]};
        SL_UNROLL
        for (int i = 0; i < count; i++) {
            vec term = scale * compute_power(r, i) * halves[i % 2];
            out[i] = pair == 0 && i > 0 && i < count - has_infinity(side) ? term : out[i] + term;
        }
    }
}

typedef enum operand_kind { INPUT, GRADIENT, FILTER } operand_kind;

INLINE void transform_line(const vec *in, const int count, vec *out, const int side,
                           const operand_kind operand)
{
    if (operand == INPUT)
        interpolate_transposed(in, out, side);
    else
        evaluate_polynomial(in, count, out, side, operand == FILTER);
}

INLINE void inverse_transform_line(const vec *in, const int side, vec *out, const int count,
                                   const operand_kind operand)
{
    if (operand == INPUT)
        interpolate_polynomial(in, out, side);
    else
        evaluate_transposed(in, side, out, count, operand == FILTER);
}

/* A square of vectors in memory, of which only the given rows and columns are in bounds. */
typedef struct patch {
    float *origin;
    ptrdiff_t corner, row_stride, column_stride; /* The corner's offset may lie outside the image. */
    int top, bottom, left, right;
} patch;

INLINE vec load_with_prologue(const float *x, const float *prologue, ptrdiff_t channels)
{
    return prologue ? relu(apply_scale_shift(load(x), prologue, channels)) : load(x);
}

INLINE void transform_patch(const patch from, const int count, float *to, const ptrdiff_t stride,
                            const int side, const operand_kind operand, const float *prologue,
                            ptrdiff_t channels)
{
    vec intermediate[MAX_TILE_SIDE][MAX_TILE_SIDE], in[MAX_TILE_SIDE], out[MAX_TILE_SIDE];
    const bool whole_columns = from.top == 0 && from.bottom == count;
    for (int x = 0; x < count; x++) {
        ptrdiff_t offset = from.corner + x * from.column_stride;
        bool inside = x >= from.left && x < from.right;
        if (inside && whole_columns) {
            SL_UNROLL
            for (int y = 0; y < count; y++)
                in[y] = load_with_prologue(from.origin + (offset + y * from.row_stride), prologue, channels);
        } else {
            SL_UNROLL
            for (int y = 0; y < count; y++)
                in[y] =
                    inside && y >= from.top && y < from.bottom
                        ? load_with_prologue(from.origin + (offset + y * from.row_stride), prologue, channels)
                        : (vec){0};
        }
        transform_line(in, count, out, side, operand);
        SL_UNROLL
        for (int y = 0; y < side; y++)
            intermediate[y][x] = out[y];
    }
    for (int y = 0; y < side; y++) {
        transform_line(intermediate[y], count, out, side, operand);
        SL_UNROLL
        for (int x = 0; x < side; x++, to += stride)
            store(to, out[x]);
    }
}

INLINE void inverse_transform_patch(const float *from, const ptrdiff_t stride, const int side, const patch to,
                                    const int count, const operand_kind operand, const vec bias,
                                    const bool apply_relu, const bool accumulate, const ptrdiff_t lanes)
{
    vec intermediate[MAX_TILE_SIDE][MAX_TILE_SIDE], in[MAX_TILE_SIDE], out[MAX_TILE_SIDE];
    for (int y = 0; y < side; y++) {
        SL_UNROLL
        for (int x = 0; x < side; x++, from += stride)
            in[x] = load(from);
        inverse_transform_line(in, side, out, count, operand);
        SL_UNROLL
        for (int x = 0; x < count; x++)
            intermediate[x][y] = out[x];
    }
    for (int x = to.left; x < to.right; x++) {
        inverse_transform_line(intermediate[x], side, out, count, operand);
        SL_UNROLL
        for (int y = 0; y < count; y++) {
            if (y >= to.bottom || (operand == INPUT && y < to.top))
                continue;
            float *address = to.origin + to.corner + y * to.row_stride + x * to.column_stride;
            vec value = accumulate ? out[y] + load(address) : operand == FILTER ? out[y] : out[y] + bias;
            store_partial(address, apply_relu ? relu(value) : value, lanes);
        }
    }
}

/* Returns a tile's start along one axis, and which of its `count` indices are in bounds. */
INLINE int locate_tile(const tiled_axis *axis, uint32_t index, const int tile, const int count, int *first,
                       int *end)
{
    int step = axis->dilation, start = axis->start;
    if (step == 1) {
        start += (int)index * tile;
        *first = SL_MAX(-start, 0);
        *end = SL_MIN(axis->size - start, count);
        return start;
    }
    start += (int)(index / axis->tiles) + (int)(index % axis->tiles) * tile * step;
    *first = start < 0 ? SL_DIV_UP(-start, step) : 0;
    *end = start < axis->size ? SL_MIN(SL_DIV_UP(axis->size - start, step), count) : 0;
    return start;
}

INLINE patch get_tile_patch(const tiled_images *images, uint32_t index, const int tile, const int count)
{
    uint32_t tile_columns = images->x.tiles * images->x.dilation,
             tile_rows = images->y.tiles * images->y.dilation;
    uint32_t row = index / tile_columns, image = row / tile_rows;
    ptrdiff_t pixel = images->pixel_stride, line = images->x.size * pixel;
    patch p = {.origin = images->pixels,
               .row_stride = line * images->y.dilation,
               .column_stride = pixel * images->x.dilation};
    int x = locate_tile(&images->x, index % tile_columns, tile, count, &p.left, &p.right);
    int y = locate_tile(&images->y, row % tile_rows, tile, count, &p.top, &p.bottom);
    p.corner = ((ptrdiff_t)image * images->y.size + y) * line + x * pixel;
    return p;
}

void prefetch_tiles(prefetch_queue *prefetch, const float *pixels, const tiled_images *images, span tiles,
                    int tile, int count)
{
    if (!pixels || images->x.dilation > 1)
        return;
    for (ptrdiff_t first = tiles.first, end; first < tiles.end; first = end) {
        end = SL_MIN(SL_ROUND_UP(first + 1, images->x.tiles), tiles.end);
        patch p = get_tile_patch(images, (uint32_t)first, tile, count),
              last = get_tile_patch(images, (uint32_t)end - 1, tile, count);
        ptrdiff_t start = p.corner + p.left * p.column_stride,
                  length = last.corner + last.right * p.column_stride - start;
        enqueue_prefetch(prefetch, pixels, start + p.top * p.row_stride, length, p.row_stride,
                         p.bottom - p.top);
    }
}

INLINE patch get_filter_patch(const filter_view *filters, int item, int channel, const int size)
{
    return (patch){filters->data,
                   item * filters->item_stride + channel,
                   size * filters->tap_stride,
                   filters->tap_stride,
                   0,
                   size,
                   0,
                   size};
}

INLINE void transform_tiles(const tiled_images *images, span tiles, transformed_tiles to, float *sums,
                            const int side, const int tile, const operand_kind operand, const float *prologue)
{
    const int count = operand == INPUT ? side : tile;
    const span channels = images->channels;
    const ptrdiff_t all_channels = images->pixel_stride;
    for (ptrdiff_t index = tiles.first; index < tiles.end; index++, to.data += to.item_stride) {
        patch from = get_tile_patch(images, (uint32_t)index, tile, count);
        from.corner += channels.first;
        for (ptrdiff_t c = 0; c < get_length(channels); c += LANES, from.corner += LANES) {
            transform_patch(from, count, to.data + c, to.point_stride, side, operand,
                            prologue ? prologue + channels.first + c : nullptr, all_channels);
            if (!sums)
                continue;
            vec sum = {0};
            for (int y = 0; y < from.bottom; y++)
                for (int x = 0; x < from.right; x++)
                    sum += load(from.origin + from.corner + y * from.row_stride + x * from.column_stride);
            store(sums + c, load(sums + c) + sum);
        }
    }
}

INLINE void transform_filters(filter_view from, transformed_tiles to, const int side, const int size)
{
    for (int item = 0; item < from.items; item++, to.data += to.item_stride)
        for (int c = 0; c < from.channels; c += LANES)
            transform_patch(get_filter_patch(&from, item, c, size), size, to.data + c, to.point_stride, side,
                            FILTER, nullptr, 0);
}

INLINE void inverse_transform_outputs(transformed_tiles from, const tiled_images *images, span tiles,
                                      output_options output, const int side, const int tile)
{
    const span channels = images->channels;
    for (ptrdiff_t index = tiles.first; index < tiles.end; index++, from.data += from.item_stride) {
        patch to = get_tile_patch(images, (uint32_t)index, tile, tile);
        pixel_region region = {to.corner, to.bottom, to.right, to.row_stride, to.column_stride, channels};
        if (to.bottom <= 0 || to.right <= 0)
            continue;
        to.corner += channels.first;
        for (ptrdiff_t c = channels.first; c < channels.end; c += LANES, to.corner += LANES)
            inverse_transform_patch(from.data + (c - channels.first), from.point_stride, side, to, tile,
                                    GRADIENT, output.bias ? load(output.bias + c) : (vec){0}, output.relu,
                                    false, channels.end - c);
        if (needs_epilogue(output.epilogue))
            apply_epilogue(output.epilogue, output.slot, region);
    }
}

INLINE void add_patches(transformed_tiles from, const tiled_images *images, span tiles, const int side,
                        const int tile)
{
    const span channels = images->channels;
    for (ptrdiff_t index = tiles.first; index < tiles.end; index++, from.data += from.item_stride) {
        patch to = get_tile_patch(images, (uint32_t)index, tile, side);
        to.corner += channels.first;
        for (ptrdiff_t c = 0; c < get_length(channels); c += LANES, to.corner += LANES)
            inverse_transform_patch(from.data + c, from.point_stride, side, to, side, INPUT, (vec){0}, false,
                                    true, get_length(channels) - c);
    }
}

INLINE void inverse_transform_filters(transformed_tiles from, filter_view to, bool accumulate, const int side,
                                      const int size)
{
    for (int item = 0; item < to.items; item++, from.data += from.item_stride)
        for (int c = 0; c < to.channels; c += LANES)
            inverse_transform_patch(from.data + c, from.point_stride, side,
                                    get_filter_patch(&to, item, c, size), size, FILTER, (vec){0}, false,
                                    accumulate, to.channels - c);
}

/* Each is F(tile, size), its cost and its maximum channel count. */
#define EACH_VARIANT(X)                                                                                      \
    X(2, 3, 16, INT32_MAX)                                                                                   \
    X(4, 3, 15, 32768)                                                                                       \
    X(5, 3, 15, 4096) X(6, 3, 15, 2048) X(7, 3, 17, 256) X(5, 4, 16, 2048) X(4, 5, 16, 2048)

#define DEFINE_FUNCTIONS(tile, size, cost, channels)                                                         \
    static void transform_inputs_##tile##size(const tiled_images *images, span tiles, transformed_tiles to)  \
    {                                                                                                        \
        if (images->prologue)                                                                                \
            transform_tiles(images, tiles, to, nullptr, (tile) + (size) - 1, tile, INPUT, images->prologue); \
        else                                                                                                 \
            transform_tiles(images, tiles, to, nullptr, (tile) + (size) - 1, tile, INPUT, nullptr);          \
    }                                                                                                        \
    static void transform_gradients_##tile##size(const tiled_images *images, span tiles,                     \
                                                 transformed_tiles to, float *sums)                          \
    {                                                                                                        \
        transform_tiles(images, tiles, to, sums, (tile) + (size) - 1, tile, GRADIENT, nullptr);              \
    }                                                                                                        \
    static void transform_filters_##tile##size(filter_view from, transformed_tiles to)                       \
    {                                                                                                        \
        transform_filters(from, to, (tile) + (size) - 1, size);                                              \
    }                                                                                                        \
    static void inverse_transform_outputs_##tile##size(transformed_tiles from, const tiled_images *images,   \
                                                       span tiles, output_options end)                       \
    {                                                                                                        \
        inverse_transform_outputs(from, images, tiles, end, (tile) + (size) - 1, tile);                      \
    }                                                                                                        \
    static void add_patches_##tile##size(transformed_tiles from, const tiled_images *images, span tiles)     \
    {                                                                                                        \
        add_patches(from, images, tiles, (tile) + (size) - 1, tile);                                         \
    }                                                                                                        \
    static void inverse_transform_filters_##tile##size(transformed_tiles from, filter_view to,               \
                                                       bool accumulate)                                      \
    {                                                                                                        \
        inverse_transform_filters(from, to, accumulate, (tile) + (size) - 1, size);                          \
    }
EACH_VARIANT(DEFINE_FUNCTIONS)

#define LIST_FUNCTIONS(tile, size, cost, channels)                                                           \
    {(tile) + (size) - 1,                                                                                    \
     size,                                                                                                   \
     tile,                                                                                                   \
     cost,                                                                                                   \
     channels,                                                                                               \
     transform_inputs_##tile##size,                                                                          \
     transform_gradients_##tile##size,                                                                       \
     transform_filters_##tile##size,                                                                         \
     inverse_transform_outputs_##tile##size,                                                                 \
     add_patches_##tile##size,                                                                               \
     inverse_transform_filters_##tile##size},
const winograd_variant winograd_variants[] = {EACH_VARIANT(LIST_FUNCTIONS){0}};
