/* The geometry of an augmentation: the mapping from source to output pixels. Expansion, cropping, resizing,
 * padding and mirroring are composed here as coordinates, so that no intermediate image is built. */
#ifndef SL_LOADER_GEOMETRY_H
#define SL_LOADER_GEOMETRY_H

#include "common/base/box.h"
#include "common/base/random.h"
#include "common/store/summary.h"
#include "formats/caffe/schema/net.pb-c.h"

/* In pixels, along one axis. Each step is relative to the result of the previous one. */
typedef struct sl_axis_geometry {
    int source;               /* The source image's size. */
    int window_start, window; /* Relative to the image; with expansion it may extend beyond. */
    int resized;              /* The window's new size, */
    int pad_before, padded;   /* and its offset within the padded size. */
    int crop_start, output_size;
} sl_axis_geometry;

typedef struct sl_geometry {
    sl_axis_geometry x, y;
    bool mirror;
    Caffe__ResizeParameter__InterpMode interpolation;
    Caffe__ResizeParameter__PadMode padding;
} sl_geometry;

/* The settings that determine a geometry. */
typedef struct sl_geometry_settings {
    const Caffe__TransformationParameter *transform;
    const Caffe__AnnotatedDataParameter *sampling; /* May be NULL. */
    bool training;
} sl_geometry_settings;

typedef struct sl_box_list {
    sl_record_box *items;
    size_t count;
} sl_box_list;

/* Samples a geometry for an image. The boxes are normalized to the output, and those outside it are dropped.
 * Fails, without naming the record, if the image is smaller than a fixed crop. */
sl_status sl_geometry_sample(const sl_geometry_settings *geometry_settings, int height, int width,
                             sl_box_list *boxes, sl_random *random, sl_geometry *g, sl_error *err);

/* The whole source image, in normalized output coordinates. If it is mirrored, x1 exceeds x2. */
sl_rect sl_geometry_project_source(const sl_geometry *g);

static inline sl_rect sl_rect_from_box(const sl_record_box *box)
{
    return (sl_rect){box->xmin, box->ymin, box->xmax, box->ymax};
}

#endif
