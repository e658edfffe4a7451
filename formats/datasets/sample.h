/* A dataset sample (one labelled image or sequence), and the warnings that importing it can raise. */
#ifndef SL_DATASETS_SAMPLE_H
#define SL_DATASETS_SAMPLE_H

#include "common/base/arena.h"
#include "formats/datasets/decompress.h"

/* Anomalies that drop no listed image. */
typedef enum sl_sample_warning {
    SL_WARNING_NO_OBJECTS,
    SL_WARNING_NO_ANNOTATION,
    SL_WARNING_NO_SPLIT,
    SL_WARNING_SIZE_MISMATCH,
    SL_WARNING_EXIF_ROTATED,
    SL_WARNING_FRAME_ASSUMED,
    SL_WARNING_BOX_REVERSED,
    SL_WARNING_BOX_CLIPPED,
    SL_WARNING_BOX_DROPPED,
    SL_WARNING_KIND_COUNT
} sl_sample_warning;

const char *sl_sample_warning_get_name(sl_sample_warning warning); /* Machine-readable: "clipped_boxes". */
const char *sl_sample_warning_get_description(
    sl_sample_warning warning); /* Follows a count: "boxes overflowed and were clipped". */

/* `source` names the image; `detail` may be empty. Both are valid only during the visit. */
typedef sl_status sl_sample_warning_visitor(void *context, sl_sample_warning warning, const char *source,
                                            const char *detail, sl_error *err);

typedef struct sl_sample_box {
    double xmin, ymin, xmax, ymax;
    int32_t label;
    bool difficult;
    int64_t id; /* COCO's annotation id if it is an integer, else 0. */
} sl_sample_box;

/* Raw pixels, an image file not yet read, tokens, or an error. Valid only during the visit. */
typedef struct sl_sample {
    const char *source; /* The image's path within the dataset, or as listed; with forward slashes. */
    const char *id;     /* COCO's image id, else NULL. */
    /* Unless NULL, why this image cannot be imported, with the file, the position and the remedy. Only
     * `source` and `position` are then valid. */
    const char *error;
    const sl_source_file *file; /* The image file, or the one that the pixels came from. */
    uint64_t position;          /* 0-based: for raw pixels in `file`, else in the split, including errors. */

    sl_bytes pixels; /* Planar. Empty for an image file. */
    int channels, height, width;

    const float *tokens; /* For a sequence, which has no image. */
    size_t token_count;

    int32_t label; /* -1 in detection and for a sequence. */

    /* As annotated; sl_sample_normalize_boxes() converts them for storage. */
    const sl_sample_box *boxes;
    size_t box_count;
    bool normalized;                    /* The box coordinates are in [0, 1], not pixels. */
    bool unannotated;                   /* There is no annotation file. */
    double stated_width, stated_height; /* 0 if the annotation gives none. */
} sl_sample;

typedef sl_status sl_sample_visitor(void *context, const sl_sample *sample, sl_error *err);

/* Makes a deep copy in `arena`. */
sl_status sl_sample_copy(const sl_sample *sample, sl_arena *arena, sl_sample *copy, sl_error *err);

#endif
