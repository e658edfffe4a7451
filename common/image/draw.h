/* Draws labeled bounding boxes on images. */
#ifndef SL_IMAGE_DRAW_H
#define SL_IMAGE_DRAW_H

#include "common/image/orientation.h"

/* 0xRRGGBB. Adjacent labels get very different colors, all light enough for black text. */
uint32_t sl_get_label_color(int32_t label);

/* These take a 3-channel image and any box, which they clip. Lines and text scale with the image. Draw all
 * outlines before any caption, so that no line crosses one. */
void sl_draw_outline(sl_image *image, sl_image_box box, uint32_t color);
/* The font holds printable ASCII; any other character shows as '?'. */
void sl_draw_caption(sl_image *image, sl_image_box box, uint32_t color, const char *text);

#endif
