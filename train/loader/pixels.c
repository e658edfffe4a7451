/* 128-bit vectors, which every target has: these loops are memory-bound, so wider ones gain little. */
#include "train/loader/pixels.h"

#include "common/platform/compiler.h"

typedef uint8_t byte16 __attribute__((vector_size(16)));
typedef uint16_t short8 __attribute__((vector_size(16)));
typedef int32_t int4 __attribute__((vector_size(16)));
typedef float float4 __attribute__((vector_size(16)));

/* Pixels per block on the stack; three planes of them stay in the L1 cache. */
enum { BLOCK_PIXELS = 1024 };

/* Consecutive pixels of a Datum. */
typedef struct pixel_block {
    const sl_datum *datum;
    const sl_normalization *normalization;
    size_t first, count;
} pixel_block;

static float4 load_float4(const float *src)
{
    float4 values;
    memcpy(&values, src, sizeof values);
    return values;
}

static void store_float4(float *dst, float4 values)
{
    memcpy(dst, &values, sizeof values);
}

/* Interleaving with zeros is one instruction, whereas compilers convert element by element. */
static inline void widen_bytes(const uint8_t *src, float4 out[4])
{
    byte16 bytes, zero_bytes = {0};
    memcpy(&bytes, src, sizeof bytes);
    short8 zeros = {0};
    short8 low = (short8)__builtin_shufflevector(bytes, zero_bytes, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21,
                                                 6, 22, 7, 23);
    short8 high = (short8)__builtin_shufflevector(bytes, zero_bytes, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                  29, 14, 30, 15, 31);
    out[0] =
        __builtin_convertvector((int4)__builtin_shufflevector(low, zeros, 0, 8, 1, 9, 2, 10, 3, 11), float4);
    out[1] = __builtin_convertvector((int4)__builtin_shufflevector(low, zeros, 4, 12, 5, 13, 6, 14, 7, 15),
                                     float4);
    out[2] =
        __builtin_convertvector((int4)__builtin_shufflevector(high, zeros, 0, 8, 1, 9, 2, 10, 3, 11), float4);
    out[3] = __builtin_convertvector((int4)__builtin_shufflevector(high, zeros, 4, 12, 5, 13, 6, 14, 7, 15),
                                     float4);
}

static void normalize_plane(const pixel_block *pixels, int channel, float *out)
{
    const sl_datum *datum = pixels->datum;
    const sl_normalization *normalization = pixels->normalization;
    size_t first = (size_t)channel * (size_t)datum->height * (size_t)datum->width + pixels->first;
    size_t count = pixels->count;
    const uint8_t *bytes = datum->data.size ? datum->data.data + first : nullptr;
    const float *means = normalization->mean_image ? normalization->mean_image + first : nullptr;
    float mean = means ? 0 : normalization->mean_values[channel], scale = normalization->scale;
    if (!bytes || count < 16) {
        for (size_t i = 0; i < count; i++)
            out[i] = ((bytes ? (float)bytes[i] : sl_datum_get_float(datum, first + i)) -
                      (means ? means[i] : mean)) *
                     scale;
        return;
    }
    for (size_t next = 0; next < count; next += 16) {
        size_t i = SL_MIN(next, count - 16); /* The last step overlaps the one before. */
        float4 values[4];
        widen_bytes(bytes + i, values);
#pragma GCC unroll 4
        for (size_t k = 0; k < 4; k++)
            store_float4(out + i + 4 * k,
                         (means ? values[k] - load_float4(means + i + 4 * k) : values[k] - mean) * scale);
    }
}

static void reverse_floats(float *values, size_t count)
{
    size_t low = 0, high = count;
    for (; low + 8 <= high; low += 4, high -= 4) {
        float4 left = load_float4(values + low), right = load_float4(values + high - 4);
        store_float4(values + low, __builtin_shufflevector(right, right, 3, 2, 1, 0));
        store_float4(values + high - 4, __builtin_shufflevector(left, left, 3, 2, 1, 0));
    }
    for (; low + 2 <= high; low++, high--) {
        float left = values[low];
        values[low] = values[high - 1];
        values[high - 1] = left;
    }
}

static void read_plane(const pixel_block *pixels, int channel, bool mirror, float *out)
{
    normalize_plane(pixels, channel, out);
    if (mirror)
        reverse_floats(out, pixels->count);
}

/* Each shuffle takes two values from its first vector and then two from its second, as SSE can at once. */
static void interleave_four_pixels(float4 a, float4 b, float4 c, float *out)
{
    float4 a0_a2_b0_b2 = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    float4 c0_c2_a1_a3 = __builtin_shufflevector(c, a, 0, 2, 5, 7);
    float4 b1_b3_c1_c3 = __builtin_shufflevector(b, c, 1, 3, 5, 7);
    store_float4(out, __builtin_shufflevector(a0_a2_b0_b2, c0_c2_a1_a3, 0, 2, 4, 6));
    store_float4(out + 4, __builtin_shufflevector(b1_b3_c1_c3, a0_a2_b0_b2, 0, 2, 5, 7));
    store_float4(out + 8, __builtin_shufflevector(c0_c2_a1_a3, b1_b3_c1_c3, 1, 3, 5, 7));
}

static void convert_block(const pixel_block *pixels, bool mirror, float *out)
{
    float planes[3][BLOCK_PIXELS];
    int channels = pixels->datum->channels;
    size_t count = pixels->count;
    if (channels == 1) {
        read_plane(pixels, 0, mirror, out);
    } else if (channels == 3 && count >= 4) {
        for (int channel = 0; channel < 3; channel++)
            read_plane(pixels, channel, mirror, planes[channel]);
        for (size_t next = 0; next < count; next += 4) {
            size_t i = SL_MIN(next, count - 4);
            interleave_four_pixels(load_float4(planes[0] + i), load_float4(planes[1] + i),
                                   load_float4(planes[2] + i), out + 3 * i);
        }
    } else {
        for (int channel = 0; channel < channels; channel++) {
            read_plane(pixels, channel, mirror, planes[0]);
            for (size_t i = 0; i < count; i++)
                out[i * (size_t)channels + (size_t)channel] = planes[0][i];
        }
    }
}

void sl_pixels_convert(const sl_datum *datum, const sl_crop *window, const sl_normalization *normalization,
                       float *out)
{
    size_t rows = (size_t)window->height, width = (size_t)window->width;
    if (window->width == datum->width &&
        !window->mirror) { /* Full-width rows are contiguous, so treat them as one. */
        width *= rows;
        rows = 1;
    }
    for (size_t row = 0; row < rows; row++) {
        size_t first = ((size_t)window->top + row) * (size_t)datum->width + (size_t)window->left;
        for (size_t done = 0; done < width; done += BLOCK_PIXELS) {
            pixel_block pixels = {datum, normalization, first + done, SL_MIN(BLOCK_PIXELS, width - done)};
            size_t column = window->mirror ? width - done - pixels.count : done;
            convert_block(&pixels, window->mirror, out + (row * width + column) * (size_t)datum->channels);
        }
    }
}

/* `step` is -1 for a mirrored row, which is read from its end. */
static void copy_row(const uint8_t *restrict src, size_t plane, ptrdiff_t step, size_t width, size_t channels,
                     uint8_t *restrict out)
{
    if (channels == 1 && step == 1) {
        memcpy(out, src, width);
    } else if (channels == 3) {
        for (ptrdiff_t x = 0; x < (ptrdiff_t)width; x++, out += 3) {
            const uint8_t *pixel = src + x * step;
            out[0] = pixel[0];
            out[1] = pixel[plane];
            out[2] = pixel[2 * plane];
        }
    } else {
        for (ptrdiff_t x = 0; x < (ptrdiff_t)width; x++)
            for (size_t channel = 0; channel < channels; channel++)
                *out++ = (src + x * step)[channel * plane];
    }
}

void sl_pixels_copy(const sl_datum *datum, const sl_crop *window, uint8_t *out)
{
    size_t stride = (size_t)datum->width, width = (size_t)window->width, channels = (size_t)datum->channels;
    const uint8_t *first =
        datum->data.data + (size_t)window->top * stride + window->left + (window->mirror ? width - 1 : 0);
    for (size_t row = 0; row < (size_t)window->height; row++)
        copy_row(first + row * stride, (size_t)datum->height * stride, window->mirror ? -1 : 1, width,
                 channels, out + row * width * channels);
}

void sl_pixels_round(const float *restrict values, size_t count, uint8_t *restrict out)
{
    size_t done = 0;
    for (; done + 16 <= count; done += 16) /* A loop of fixed length is vectorised even at -O2. */
        for (size_t i = 0; i < 16; i++)
            out[done + i] = (uint8_t)(int32_t)(values[done + i] + 0.5f);
    for (; done < count; done++)
        out[done] = (uint8_t)(int32_t)(values[done] + 0.5f);
}
