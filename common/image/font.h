/* A small bitmap font of printable ASCII. */
#ifndef SL_IMAGE_FONT_H
#define SL_IMAGE_FONT_H

enum { SL_GLYPH_WIDTH = 5, SL_GLYPH_HEIGHT = 8 };

/* Any other character renders as '?'. */
bool sl_glyph_is_pixel_set(unsigned char character, int x, int y);

#endif
