/* These are rarely used, so they are scalar loops. The definitions are OpenCV's. */
#include "train/loader/noise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/image/decode.h"
#include "common/image/encode.h"

enum { LEVELS = 256, TILES = 8 };

static uint8_t saturate_to_byte(float value)
{
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), 255));
}

static void swap_images(sl_image *a, sl_image *b)
{
    sl_image temporary = *a;
    *a = *b;
    *b = temporary;
}

/* Mirrors about the first and last pixels. */
static int reflect_index(int index, int size)
{
    return size == 1 ? 0 : size - 1 - abs(abs(index) % (2 * size - 2) - (size - 1));
}

static uint8_t *get_pixel(const sl_image *image, int y, int x)
{
    return sl_image_get_row(image, reflect_index(y, image->height)) +
           (size_t)reflect_index(x, image->width) * image->channels;
}

static float compute_gaussian_blur(const sl_image *src, int y, int x, int c, int dy, int dx)
{
    float sum = 0, total = 0;
    for (int i = -3; i <= 3; i++) {
        static const float gaussian[] = {1, 0.80073740f, 0.41111229f, 0.13533528f}; /* Sigma 1.5. */
        sum += gaussian[abs(i)] * (float)get_pixel(src, y + i * dy, x + i * dx)[c];
        total += gaussian[abs(i)];
    }
    return sum / total;
}

static float compute_erosion(const sl_image *src, int y, int x, int c, int dy, int dx)
{
    uint8_t vertical = SL_MIN(get_pixel(src, y - dy, x)[c], get_pixel(src, y + dy, x)[c]);
    uint8_t horizontal = SL_MIN(get_pixel(src, y, x - dx)[c], get_pixel(src, y, x + dx)[c]);
    return fminf(get_pixel(src, y, x)[c], fminf(vertical, horizontal));
}

static sl_status apply_filter(sl_image *image, sl_image *scratch,
                              float (*value)(const sl_image *, int, int, int, int, int), int dy, int dx,
                              sl_error *err)
{
    SL_TRY(sl_image_reshape(scratch, image->channels, image->height, image->width, err));
    uint8_t *dst = scratch->pixels;
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++)
            for (int c = 0; c < image->channels; c++)
                *dst++ = saturate_to_byte(value(image, y, x, c, dy, dx));
    swap_images(image, scratch);
    return SL_OK;
}

/* Changing Y in YCrCb moves every channel by the same amount. */
static void set_luma(uint8_t *pixel, int channels, int old_luma, float luma)
{
    for (int c = 0; c < channels; c++)
        pixel[c] = saturate_to_byte((float)(pixel[c] - old_luma) + luma);
}

static void equalize_histogram(sl_image *image, const sl_image *luma)
{
    size_t cdf[LEVELS] = {0}, count = sl_image_get_size(luma), cdf_min = 0;
    for (size_t i = 0; i < count; i++)
        cdf[luma->pixels[i]]++;
    for (int level = 0; level < LEVELS; level++) {
        cdf_min = cdf_min ? cdf_min : cdf[level];
        cdf[level] += level ? cdf[level - 1] : 0;
    }
    for (size_t i = 0; i < count && cdf_min < count; i++)
        set_luma(image->pixels + i * image->channels, image->channels, luma->pixels[i],
                 rintf(255 * (float)(cdf[luma->pixels[i]] - cdf_min) / (float)(count - cdf_min)));
}

static void compute_clahe_lut(const sl_image *luma, int top, int remaining, int height, int width,
                              uint8_t *lut)
{
    int histogram[LEVELS] = {0}, area = height * width, limit = SL_MAX(area / (LEVELS / 4), 1), excess = 0,
        sum = 0;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            histogram[*get_pixel(luma, top + y, remaining + x)]++;
    for (int level = 0; level < LEVELS; level++)
        excess += SL_MAX(histogram[level] - limit, 0);
    int remainder = excess % LEVELS, step = remainder ? LEVELS / remainder : 1;
    for (int level = 0; level < LEVELS; level++) {
        sum += SL_MIN(histogram[level], limit) + excess / LEVELS +
               (level % step == 0 && level / step < remainder);
        lut[level] = saturate_to_byte(255 * (float)sum / (float)area);
    }
}

/* CLAHE with 8 x 8 tiles and a clip limit of 4. */
static void apply_clahe(sl_image *image, const sl_image *luma)
{
    bool even = luma->height % TILES == 0 && luma->width % TILES == 0;
    int height = luma->height / TILES + !even, width = luma->width / TILES + !even;
    uint8_t luts[TILES][TILES][LEVELS];
    for (int tile = 0; tile < TILES * TILES; tile++)
        compute_clahe_lut(luma, tile / TILES * height, tile % TILES * width, height, width,
                          luts[tile / TILES][tile % TILES]);
    for (int y = 0; y < luma->height; y++) {
        for (int x = 0; x < luma->width; x++) {
            float tile_y = fminf(fmaxf((float)y / (float)height - 0.5f, 0), TILES - 1);
            float tile_x = fminf(fmaxf((float)x / (float)width - 0.5f, 0), TILES - 1), sum = 0;
            int old_luma = *get_pixel(luma, y, x), row = SL_MIN((int)tile_y, TILES - 2),
                column = SL_MIN((int)tile_x, TILES - 2);
            for (int i = row; i < row + 2; i++)
                for (int j = column; j < column + 2; j++)
                    sum += (1 - fabsf(tile_y - (float)i)) * (1 - fabsf(tile_x - (float)j)) *
                           (float)luts[i][j][old_luma];
            set_luma(get_pixel(image, y, x), image->channels, old_luma, rintf(sum));
        }
    }
}

static sl_status recompress_jpeg(sl_image *image, float quality, sl_error *err)
{
    sl_buffer file = {0};
    sl_image_decoder decoder = {0};
    sl_status status = sl_jpeg_encode(image, (int)fminf(fmaxf(quality, 1), 100), &file, err);
    if (status == SL_OK)
        status = sl_image_decode(&decoder, sl_buffer_get_bytes(&file),
                                 (sl_decode_request){.channels = image->channels}, image, err);
    sl_image_decoder_free(&decoder);
    sl_buffer_free(&file);
    return status;
}

static void add_salt_and_pepper(sl_image *image, const Caffe__SaltPepperParameter *settings,
                                sl_random *random)
{
    size_t pixels = (size_t)image->height * image->width;
    for (size_t remaining = (size_t)(fminf(fmaxf(settings->fraction, 0), 1) * (float)pixels); remaining;
         remaining--) {
        uint8_t *pixel = image->pixels + sl_random_next_below(random, pixels) * image->channels;
        for (int c = 0; c < image->channels; c++)
            pixel[c] = settings->n_value ? saturate_to_byte(settings->value[c % settings->n_value]) : 0;
    }
}

static void convert_to_hsv(uint8_t *pixel)
{
    float b = pixel[0], g = pixel[1], r = pixel[2], value = fmaxf(fmaxf(b, g), r),
          chroma = value - fminf(fminf(b, g), r);
    float hue_sector = chroma == 0  ? 0
                       : value == r ? (g - b) / chroma
                       : value == g ? (b - r) / chroma + 2
                                    : (r - g) / chroma + 4;
    pixel[0] = (uint8_t)((lrintf(hue_sector * 30) + 180) % 180);
    pixel[1] = saturate_to_byte(value == 0 ? 0 : 255 * chroma / value);
    pixel[2] = (uint8_t)value;
}

static void convert_to_lab(uint8_t *pixel)
{
    /* From linear BGR to XYZ, normalized by the D65 white point. */
    static const float bgr_to_xyz[3][3] = {{0.189828f, 0.376219f, 0.433953f},
                                           {0.072169f, 0.715160f, 0.212671f},
                                           {0.872766f, 0.109477f, 0.017758f}};
    float linear[3], f[3];
    for (int c = 0; c < 3; c++) {
        float value = (float)pixel[c] / 255;
        linear[c] = value <= 0.04045f ? value / 12.92f : powf((value + 0.055f) / 1.055f, 2.4f);
    }
    for (int i = 0; i < 3; i++) {
        float t = bgr_to_xyz[i][0] * linear[0] + bgr_to_xyz[i][1] * linear[1] + bgr_to_xyz[i][2] * linear[2];
        f[i] = t > 0.008856f ? cbrtf(t) : 7.787f * t + 16.0f / 116;
    }
    pixel[0] = saturate_to_byte((116 * f[1] - 16) * 2.55f);
    pixel[1] = saturate_to_byte(500 * (f[0] - f[1]) + 128);
    pixel[2] = saturate_to_byte(200 * (f[1] - f[2]) + 128);
}

static sl_status adjust_tones(const Caffe__NoiseParameter *settings, sl_image *image, sl_image *scratch,
                              sl_error *err)
{
    if (settings->decolorize) {
        SL_TRY(sl_image_convert(image, 1, scratch, err));
        SL_TRY(sl_image_convert(scratch, image->channels, image, err));
    }
    if (settings->gauss_blur) {
        SL_TRY(apply_filter(image, scratch, compute_gaussian_blur, 0, 1, err));
        SL_TRY(apply_filter(image, scratch, compute_gaussian_blur, 1, 0, err));
    }
    if (settings->hist_eq) {
        SL_TRY(sl_image_convert(image, 1, scratch, err));
        equalize_histogram(image, scratch);
    }
    if (settings->clahe) {
        SL_TRY(sl_image_convert(image, 1, scratch, err));
        apply_clahe(image, scratch);
    }
    return SL_OK;
}

sl_status sl_noise_apply(const Caffe__NoiseParameter *settings, sl_image *image, sl_image *scratch,
                         sl_random *random, sl_error *err)
{
    SL_TRY(adjust_tones(settings, image, scratch, err));
    if (settings->jpeg > 0)
        SL_TRY(recompress_jpeg(image, settings->jpeg, err));
    if (settings->erode)
        SL_TRY(apply_filter(image, scratch, compute_erosion, 1, 1, err));
    uint8_t *end = image->pixels + sl_image_get_size(image);
    for (uint8_t *value = image->pixels; value < end; value++) {
        *value = settings->posterize ? *value / 64 * 64 + 32 : *value;
        *value = settings->inverse ? 255 - *value : *value;
    }
    if (settings->saltpepper && settings->saltpepper_param)
        add_salt_and_pepper(image, settings->saltpepper_param, random);
    for (uint8_t *pixel = image->pixels; pixel < end && image->channels == 3; pixel += 3) {
        if (settings->convert_to_hsv)
            convert_to_hsv(pixel);
        if (settings->convert_to_lab)
            convert_to_lab(pixel);
    }
    return SL_OK;
}
