/* Image decoding: JPEG, PNG, BMP, PPM, PGM and PBM, detected by content.
 *
 * Errors are SL_INVALID (not an image, or too large), SL_CORRUPT (corrupt or truncated) and SL_UNSUPPORTED (a
 * known but unsupported format or variant). Messages do not name the file; the caller adds that. */
#ifndef SL_IMAGE_DECODE_H
#define SL_IMAGE_DECODE_H

#include "common/image/orientation.h"

typedef enum sl_image_format { SL_IMAGE_JPEG, SL_IMAGE_PNG, SL_IMAGE_BMP, SL_IMAGE_PNM } sl_image_format;

typedef struct sl_image_info {
    sl_image_format format;
    const char *extension; /* "jpg", "png", "bmp", "ppm", "pgm" or "pbm"; never freed. */
    int channels;          /* 1 for grey, else 3. Alpha does not count. */
    int height, width;     /* After the EXIF orientation is applied. */
    int stored_height, stored_width;
    sl_orientation orientation;
} sl_image_info;

/* Reads only the headers. */
sl_status sl_image_probe(sl_bytes file, sl_image_info *info, sl_error *err);

/* Scratch memory, reused between calls. Zero it before first use. Use one per thread. */
typedef struct sl_image_decoder {
    sl_image stored, row;
} sl_image_decoder;

void sl_image_decoder_free(sl_image_decoder *decoder);

/* Probes, then succeeds exactly if sl_image_decode() would, with minimal work. */
sl_status sl_image_check(sl_image_decoder *decoder, sl_bytes file, sl_image_info *info, sl_error *err);

typedef struct sl_region {
    int left, top, width, height;
} sl_region;

/* A zeroed request decodes the whole image unchanged. */
typedef struct sl_decode_request {
    int channels; /* 1, 3, or 0 for the file's own. */
    /* If both are set, a JPEG may be decoded at 1/2, 1/4 or 1/8 scale, but no smaller than this. That is
     * faster, but averages pixels: resizing the result gives a smoother image than OpenCV's resize of the
     * full image, not the same values. */
    int min_height, min_width;
    /* If not NULL, only this region of the output is needed. It is expanded to the region actually decoded,
     * whose pixels within the requested region equal those of a full decode. Corruption below it may go
     * undetected. */
    sl_region *region;
} sl_decode_request;

/* The downscale factor of a decode with `min_height` and `min_width`: 1, 2, 4 or 8. Sizes round up. */
int sl_image_compute_reduction(const sl_image_info *info, int min_height, int min_width);

/* Applies the EXIF orientation. As in OpenCV, alpha is dropped, 16-bit samples keep their high byte, and
 * gamma and color profiles are ignored. */
sl_status sl_image_decode(sl_image_decoder *decoder, sl_bytes file, sl_decode_request request,
                          sl_image *image, sl_error *err);

#endif
