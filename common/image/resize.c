/* Separable bilinear resize: a horizontal pass into 15-bit values, then a vertical pass, with OpenCV's
 * fixed-point arithmetic. */
#include "common/image/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { WEIGHT_ONE = 2048, ROW_PADDING = 8 };

/* The two source pixels or rows that an output one is interpolated from. */
typedef struct linear_taps {
    int first, second;
    int16_t weights[2];
} linear_taps;

/* Past the edge OpenCV gives one column all the weight, but blends a row with itself. The two round
 * differently. */
static linear_taps compute_taps(int index, int src_size, int dst_size, bool is_column)
{
    float center = (float)((index + 0.5) * (1 / ((double)dst_size / src_size)) - 0.5);
    int first = (int)floorf(center), last = src_size - 1;
    float fraction = is_column && (first < 0 || first >= last) ? 0 : center - (float)first;
    return (linear_taps){
        SL_MIN(SL_MAX(first, 0), last),
        SL_MIN(first + 1, last),
        {(int16_t)lrintf((1 - fraction) * WEIGHT_ONE), (int16_t)lrintf(fraction * WEIGHT_ONE)}};
}

typedef struct resize_job {
    const sl_image *src;
    int width;
    linear_taps *columns;
    int simd_columns; /* How many columns can load four bytes at their second pixel. */
    int16_t *rows[2]; /* Horizontal pass output, indexed by the parity of the source row. */
    int row_indices[2];
} resize_job;

#ifdef __SSE2__
static __m128i load_four_bytes(const void *address)
{
    int32_t bytes;
    memcpy(&bytes, address, sizeof bytes);
    return _mm_cvtsi32_si128(bytes);
}

/* These return the number of elements processed. This one also writes a fourth value, which the next pixel
 * overwrites. */
static int interpolate_horizontal_sse2(const resize_job *job, const uint8_t *row, int16_t *out)
{
    int count = job->src->channels == 3 ? job->simd_columns : 0;
    const linear_taps *column = job->columns;
    for (int x = 0; x < count; x++, column++, out += 3) {
        __m128i pairs =
            _mm_unpacklo_epi8(load_four_bytes(row + column->first), load_four_bytes(row + column->second));
        __m128i sums = _mm_madd_epi16(_mm_unpacklo_epi8(pairs, _mm_setzero_si128()),
                                      _mm_shuffle_epi32(load_four_bytes(column->weights), 0));
        sums = _mm_srai_epi32(sums, 4);
        _mm_storel_epi64((__m128i *)out, _mm_packs_epi32(sums, sums));
    }
    return count;
}

static size_t interpolate_vertical_sse2(const int16_t *above, const int16_t *below, linear_taps row,
                                        size_t count, uint8_t *out)
{
    __m128i upper = _mm_set1_epi16(row.weights[0]), lower = _mm_set1_epi16(row.weights[1]);
    size_t index = 0;
    for (; index + 8 <= count; index += 8) {
        __m128i sums =
            _mm_add_epi16(_mm_mulhi_epi16(_mm_loadu_si128((const __m128i *)(above + index)), upper),
                          _mm_mulhi_epi16(_mm_loadu_si128((const __m128i *)(below + index)), lower));
        sums = _mm_srai_epi16(_mm_add_epi16(sums, _mm_set1_epi16(2)), 2);
        _mm_storel_epi64((__m128i *)(out + index), _mm_packus_epi16(sums, sums));
    }
    return index;
}
#else
#define interpolate_horizontal_sse2(job, row, out) 0
#define interpolate_vertical_sse2(above, below, row, count, out) 0
#endif

static const int16_t *interpolate_horizontal(resize_job *job, int y)
{
    int16_t *out = job->rows[y % 2];
    if (job->row_indices[y % 2] == y)
        return out;
    job->row_indices[y % 2] = y;
    const uint8_t *row = sl_image_get_row(job->src, y);
    int channels = job->src->channels;
    for (int x = interpolate_horizontal_sse2(job, row, out); x < job->width; x++) {
        linear_taps column = job->columns[x];
        for (int i = 0; i < channels; i++)
            out[x * channels + i] = (int16_t)((row[column.first + i] * column.weights[0] +
                                               row[column.second + i] * column.weights[1]) >>
                                              4);
    }
    return out;
}

static void interpolate_vertical(resize_job *job, linear_taps row, size_t count, uint8_t *out)
{
    const int16_t *above = interpolate_horizontal(job, row.first),
                  *below = interpolate_horizontal(job, row.second);
    for (size_t index = interpolate_vertical_sse2(above, below, row, count, out); index < count; index++)
        out[index] =
            (uint8_t)(((above[index] * row.weights[0] >> 16) + (below[index] * row.weights[1] >> 16) + 2) >>
                      2);
}

static void compute_column_taps(resize_job *job)
{
    const sl_image *src = job->src;
    for (int x = 0; x < job->width; x++) {
        linear_taps column = compute_taps(x, src->width, job->width, true);
        job->simd_columns += column.second < src->width - 1;
        column.first *= src->channels;
        column.second *= src->channels;
        job->columns[x] = column;
    }
}

sl_status sl_image_resize(const sl_image *src, int height, int width, sl_image *dst, sl_error *err)
{
    SL_TRY(sl_image_reshape(dst, src->channels, height, width, err));
    if (height == src->height && width == src->width) {
        memcpy(dst->pixels, src->pixels, sl_image_get_size(src));
        return SL_OK;
    }
    size_t row_size = sl_image_get_row_size(dst), padded_size = row_size + ROW_PADDING;
    linear_taps *columns = malloc((size_t)width * sizeof *columns + 2 * padded_size * sizeof(int16_t));
    if (!columns)
        return sl_fail_memory(err);
    int16_t *rows = (int16_t *)(columns + width);
    resize_job job = {src, width, columns, .rows = {rows, rows + padded_size}, .row_indices = {-1, -1}};
    compute_column_taps(&job);
    for (int y = 0; y < height; y++)
        interpolate_vertical(&job, compute_taps(y, src->height, height, false), row_size,
                             sl_image_get_row(dst, y));
    free(columns);
    return SL_OK;
}
