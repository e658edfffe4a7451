/* EXIF orientation. Shardline stores rotated or mirrored files unchanged, and applies the orientation when it
 * decodes them. */
#ifndef SL_IMAGE_ORIENTATION_H
#define SL_IMAGE_ORIENTATION_H

#include "common/image/image.h"

/* The EXIF values, named for the transform that makes the stored pixels upright. */
typedef enum sl_orientation {
    SL_UPRIGHT = 1,
    SL_MIRROR,
    SL_ROTATE_180,
    SL_FLIP,
    SL_TRANSPOSE,
    SL_ROTATE_90_CW,
    SL_TRANSVERSE,
    SL_ROTATE_90_CCW,
} sl_orientation;

static inline bool sl_orientation_swaps_axes(sl_orientation orientation)
{
    return orientation >= SL_TRANSPOSE;
}

/* Normalized by the width and height. */
typedef struct sl_image_box {
    float xmin, ymin, xmax, ymax;
} sl_image_box;

/* Transforms a box from stored to upright coordinates. */
sl_image_box sl_box_apply_orientation(sl_image_box stored, sl_orientation orientation);

/* The images must not alias. */
sl_status sl_image_apply_orientation(const sl_image *stored, sl_orientation orientation, sl_image *upright,
                                     sl_error *err);

/* Parses an EXIF block that starts at its TIFF header. Returns SL_UPRIGHT if it is corrupt or has no
 * orientation tag. */
sl_orientation sl_exif_parse_orientation(sl_bytes exif);

#endif
