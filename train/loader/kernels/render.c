/* The fused resize, color distortion and normalization kernel. It works on a band of output rows at a time.
 * After the vertical pass the band is transposed, so that a vector holds one value of several rows: the
 * horizontal pass and the color steps then need no shuffles. */
#include "train/loader/render.h"

#include "common/platform/vector.h"

enum { BAND = SL_MAX((int)LANES, (int)TRANSPOSE_TILE) };

typedef struct band {
    ptrdiff_t channels, in_floats, out_floats, in_stride, out_stride;
    float *in_rows, *in_columns, *out_columns, *out_rows;
    /* Per value of an output row. `background` is the value outside the image, in a row that is not
     * padding. */
    float *coverage, *background, *padding, *mean;
} band;

static band layout_scratch(const sl_render_job *job, float *scratch)
{
    band b = {.channels = job->source->channels};
    b.in_floats = (job->x->end - job->x->first) * b.channels;
    b.out_floats = job->x->count * b.channels;
    b.in_stride = (ptrdiff_t)sl_render_get_stride(b.in_floats);
    b.out_stride = (ptrdiff_t)sl_render_get_stride(b.out_floats);
    b.in_rows = scratch + -(uintptr_t)scratch % 64 / sizeof *scratch;
    b.in_columns = b.in_rows + BAND * b.in_stride;
    b.out_columns = b.in_columns + BAND * b.in_stride;
    b.out_rows = b.out_columns + BAND * b.out_stride;
    b.coverage = b.out_rows + BAND * b.out_stride;
    b.background = b.coverage + b.out_stride;
    b.padding = b.background + b.out_stride;
    b.mean = b.padding + b.out_stride;
    for (ptrdiff_t x = 0, i = 0; x < job->x->count; x++) {
        for (ptrdiff_t c = 0; c < b.channels; c++, i++) {
            b.coverage[i] = job->x->runs[x].coverage;
            b.background[i] = job->x->runs[x].is_padding ? job->padding[c] : job->fill[c];
            b.padding[i] = job->padding[c];
            b.mean[i] = job->mean[c];
        }
    }
    return b;
}

INLINE void blend_rows(const uint8_t *src, ptrdiff_t stride, const float *weights, const int count,
                       float *dst, ptrdiff_t length)
{
    for (ptrdiff_t i = 0; i < length; i += 2 * (ptrdiff_t)LANES) {
        vec left = {0}, right = {0};
        _Pragma("GCC unroll 4") for (int tap = 0; tap < count; tap++)
        {
            left += weights[tap] * load_bytes(src + tap * stride + i);
            right += weights[tap] * load_bytes(src + tap * stride + i + LANES);
        }
        store(dst + i, left);
        if (i + LANES < length)
            store(dst + i + LANES, right);
    }
}

static void resize_vertical(const sl_render_job *job, const band *b, int y, float *dst)
{
    sl_tap_run run = job->y->runs[y];
    const uint8_t *src = sl_image_get_row(job->source, run.count ? run.first - job->top : 0) +
                         (job->x->first - job->left) * b->channels;
    const float *weights = job->y->weights + (size_t)y * job->y->max_taps;
    ptrdiff_t stride = (ptrdiff_t)sl_image_get_row_size(job->source);
    if (run.count == 2)
        blend_rows(src, stride, (float[]){weights[0], weights[1]}, 2, dst, b->in_floats);
    else
        blend_rows(src, stride, weights, run.count, dst, b->in_floats);
}

INLINE vec quantize_pixel(vec value)
{
    const float rounding_bias = 0x1.8p23f; /* Adding it rounds to an integer. */
    return vec_min(vec_max(value, splat(0)), splat(255)) + rounding_bias - rounding_bias;
}

INLINE void resize_horizontal(const sl_taps *taps, const band *b, const ptrdiff_t channels,
                              const ptrdiff_t first_channel)
{
    const ptrdiff_t pixel = b->channels * BAND;
    for (ptrdiff_t x = 0; x < taps->count; x++) {
        const sl_tap_run run = taps->runs[x];
        const float *weights = taps->weights + x * taps->max_taps;
        const float *src =
            b->in_columns + (run.count ? run.first - taps->first : 0) * pixel + first_channel * BAND;
        for (int lane = 0; lane < BAND; lane += LANES) {
            vec sums[3] = {{0}};
            for (int tap = 0; tap < run.count; tap++) {
                SL_UNROLL
                for (ptrdiff_t c = 0; c < channels; c++)
                    sums[c] += weights[tap] * load(src + tap * pixel + c * BAND + lane);
            }
            SL_UNROLL
            for (ptrdiff_t c = 0; c < channels; c++)
                store(b->out_columns + x * pixel + (first_channel + c) * BAND + lane,
                      quantize_pixel(sums[c]));
        }
    }
}

/* Adjusts saturation and hue as in HSV, without converting from BGR. */
INLINE void adjust_saturation_hue(vec bgr[3], float saturation, float hue_shift)
{
    vec value = vec_max(vec_max(bgr[0], bgr[1]), bgr[2]),
        chroma = value - vec_min(vec_min(bgr[0], bgr[1]), bgr[2]);
    vec inverse = 1 / vec_max(chroma, splat(1e-3f));
    vec hue = vec_select(
        value == bgr[2], (bgr[1] - bgr[0]) * inverse,
        vec_select(value == bgr[1], (bgr[0] - bgr[2]) * inverse + 2, (bgr[2] - bgr[1]) * inverse + 4));
    chroma = vec_min(chroma * saturation, value);
    SL_UNROLL
    for (int c = 0; c < 3; c++) {
        vec sector = hue + (hue_shift + (float)(2 * c + 1));
        sector -= apply_mask(sector >= 12, splat(6));
        sector -= apply_mask(sector >= 6, splat(6));
        bgr[c] = value - chroma * relu(vec_min(vec_min(sector, 4 - sector), splat(1)));
    }
}

static void apply_distortion(const sl_distortion d, const sl_taps *taps, const band *b)
{
    bool adjusts_hsv = b->channels == 3 && (d.saturation != 1 || d.hue != 0),
         reorders = b->channels == 3 && (d.order[0] != 0 || d.order[1] != 1);
    bool adjusts_intensity = d.brightness != 0 || d.early_contrast != 1 || d.late_contrast != 1;
    for (ptrdiff_t x = 0; x < taps->count && (adjusts_hsv || reorders || adjusts_intensity); x++) {
        float *pixel = b->out_columns + x * b->channels * BAND;
        for (int lane = 0; lane < BAND && taps->runs[x].count; lane += LANES) {
            if (b->channels != 3) {
                for (float *value = pixel + lane; value < pixel + b->channels * BAND; value += BAND)
                    store(value, quantize_pixel(quantize_pixel(load(value) + d.brightness) *
                                                (d.early_contrast * d.late_contrast)));
                continue;
            }
            vec bgr[3];
            SL_UNROLL
            for (ptrdiff_t c = 0; c < 3; c++)
                bgr[c] = quantize_pixel(quantize_pixel(load(pixel + c * BAND + lane) + d.brightness) *
                                        d.early_contrast);
            if (adjusts_hsv)
                adjust_saturation_hue(bgr, d.saturation, d.hue);
            SL_UNROLL
            for (ptrdiff_t c = 0; c < 3; c++)
                store(pixel + (ptrdiff_t)d.order[c] * BAND + lane, quantize_pixel(bgr[c] * d.late_contrast));
        }
    }
}

static void render_band(const sl_render_job *job, const band *b, int top, int rows)
{
    for (int row = 0; row < BAND; row++) /* A short band repeats its last row. */
        resize_vertical(job, b, top + SL_MIN(row, rows - 1), b->in_rows + row * b->in_stride);
    for (ptrdiff_t i = 0; i < b->in_floats; i += TRANSPOSE_TILE)
        for (ptrdiff_t row = 0; row < BAND; row += TRANSPOSE_TILE)
            transpose_tile(b->in_rows + row * b->in_stride + i, b->in_stride, b->in_columns + i * BAND + row,
                           BAND);
    if (b->channels == 3)
        resize_horizontal(job->x, b, 3, 0);
    else
        for (ptrdiff_t c = 0; c < b->channels; c++)
            resize_horizontal(job->x, b, 1, c);
    apply_distortion(job->distortion, job->x, b);
    for (ptrdiff_t i = 0; i < b->out_floats; i += TRANSPOSE_TILE)
        for (ptrdiff_t row = 0; row < BAND; row += TRANSPOSE_TILE)
            transpose_tile(b->out_columns + i * BAND + row, BAND, b->out_rows + row * b->out_stride + i,
                           b->out_stride);
}

/* `image` is NULL in a row outside the image. */
static void write_output_row(const band b, sl_tap_run run, const float *image, float scale, float *out)
{
    const float *background = run.is_padding ? b.padding : b.background;
    for (ptrdiff_t i = 0; i < b.out_floats; i += LANES) {
        vec value = load(background + i);
        if (image)
            value += (load(image + i) - value) * (load(b.coverage + i) * run.coverage);
        store_partial(out + i, (value - load(b.mean + i)) * scale, b.out_floats - i);
    }
}

sl_renderer ISA(render);

void ISA(render)(const sl_render_job *job, float *scratch, float *out)
{
    band b = layout_scratch(job, scratch);
    const sl_tap_run *runs = job->y->runs;
    for (int y = 0; y < job->y->count;) {
        bool has_image = runs[y].count && b.in_floats;
        int rows = has_image ? SL_MIN(BAND, job->y->count - y) : 1;
        if (has_image)
            render_band(job, &b, y, rows);
        for (int row = 0; row < rows; row++, y++)
            write_output_row(b, runs[y], has_image ? b.out_rows + row * b.out_stride : nullptr, job->scale,
                             out + y * b.out_floats);
    }
}
