#include "common/image/draw.h"

#include <math.h>

#include "common/image/font.h"

enum { ADVANCE = SL_GLYPH_WIDTH + 1, MAX_CAPTION = 48 };

/* In pixels; `right` and `bottom` are exclusive. */
typedef struct rectangle {
    int left, top, right, bottom;
} rectangle;

uint32_t sl_get_label_color(int32_t label)
{
    /* Hues step by the golden angle. */
    double hue = (uint32_t)label * 0x9e3779b9u * 0x1p-32 * 6;
    uint32_t color = 0;
    for (int phase = 5; phase > 0; phase -= 2) {
        double sector = fmod(phase + hue, 6), dimming = fmax(0, fmin(1, fmin(sector, 4 - sector)));
        color = color << 8 | (uint32_t)lround(255 - 165 * dimming);
    }
    return color;
}

static void fill_rectangle(sl_image *image, rectangle area, uint32_t color)
{
    for (int y = SL_MAX(area.top, 0); y < SL_MIN(area.bottom, image->height); y++)
        for (int x = SL_MAX(area.left, 0); x < SL_MIN(area.right, image->width); x++)
            for (int channel = 0; channel < 3; channel++)
                sl_image_get_row(image, y)[x * 3 + channel] = (uint8_t)(color >> 8 * channel);
}

static int denormalize_coordinate(float fraction, int size)
{
    return (int)lround(fmin(fmax(fraction, 0), 1) * size);
}

/* Covers at least one pixel. */
static rectangle denormalize_box(const sl_image *image, sl_image_box box)
{
    int left = SL_MIN(denormalize_coordinate(fminf(box.xmin, box.xmax), image->width), image->width - 1);
    int top = SL_MIN(denormalize_coordinate(fminf(box.ymin, box.ymax), image->height), image->height - 1);
    return (rectangle){left, top,
                       SL_MAX(denormalize_coordinate(fmaxf(box.xmin, box.xmax), image->width), left + 1),
                       SL_MAX(denormalize_coordinate(fmaxf(box.ymin, box.ymax), image->height), top + 1)};
}

static int compute_line_width(const sl_image *image)
{
    return 1 + SL_MIN(image->height, image->width) / 360;
}

void sl_draw_outline(sl_image *image, sl_image_box box, uint32_t color)
{
    rectangle bounds = denormalize_box(image, box);
    int line_width =
        SL_MIN(compute_line_width(image), SL_MIN(bounds.right - bounds.left, bounds.bottom - bounds.top));
    fill_rectangle(image, (rectangle){bounds.left, bounds.top, bounds.right, bounds.top + line_width}, color);
    fill_rectangle(image, (rectangle){bounds.left, bounds.bottom - line_width, bounds.right, bounds.bottom},
                   color);
    fill_rectangle(image, (rectangle){bounds.left, bounds.top, bounds.left + line_width, bounds.bottom},
                   color);
    fill_rectangle(image, (rectangle){bounds.right - line_width, bounds.top, bounds.right, bounds.bottom},
                   color);
}

static void draw_glyph(sl_image *image, unsigned char character, int left, int top, int line_width)
{
    for (int y = 0; y < SL_GLYPH_HEIGHT; y++) {
        for (int x = 0; x < SL_GLYPH_WIDTH; x++) {
            rectangle cell = {left + x * line_width, top + y * line_width, left + (x + 1) * line_width,
                              top + (y + 1) * line_width};
            if (sl_glyph_is_pixel_set(character, x, y))
                fill_rectangle(image, cell, 0);
        }
    }
}

void sl_draw_caption(sl_image *image, sl_image_box box, uint32_t color, const char *text)
{
    unsigned char characters[MAX_CAPTION];
    int count = 0;
    for (; *text && count < MAX_CAPTION; text++)
        if ((*text & 0xc0) != 0x80) /* One for each UTF-8 sequence. */
            characters[count++] = (unsigned char)*text;
    int line_width = compute_line_width(image), width = (count * ADVANCE + 1) * line_width,
        height = (SL_GLYPH_HEIGHT + 2) * line_width;
    /* Above the box if it fits, else inside it. */
    rectangle bounds = denormalize_box(image, box);
    int left = SL_MAX(SL_MIN(bounds.left, image->width - width), 0),
        top = bounds.top >= height ? bounds.top - height : bounds.top;
    fill_rectangle(image, (rectangle){left, top, left + width, top + height}, color);
    for (int i = 0; i < count; i++)
        draw_glyph(image, characters[i], left + (i * ADVANCE + 1) * line_width, top + line_width, line_width);
}
