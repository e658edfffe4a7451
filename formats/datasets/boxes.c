#include "formats/datasets/boxes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Formats with normalized coordinates round them, which can put an edge this far out of bounds. */
static const double ROUNDING_TOLERANCE = 1e-5;
/* Resizing rounds the sides, and labelling tools let a box overflow slightly. */
static const double ASPECT_RATIO_TOLERANCE = 0.02, MAX_OVERFLOW_FACTOR = 1.02;

typedef struct extent {
    double width, height;
} extent;

static extent get_stated_extent(const sl_sample *sample)
{
    bool is_stated = sample->stated_width > 0 && sample->stated_height > 0;
    return is_stated ? (extent){sample->stated_width, sample->stated_height} : (extent){0, 0};
}

static extent get_image_extent(const sl_image_info *image, sl_box_frame frame)
{
    return frame == SL_FRAME_STORED ? (extent){image->stored_width, image->stored_height}
                                    : (extent){image->width, image->height};
}

static bool has_same_aspect_ratio(extent a, extent b)
{
    return fabs(a.width * b.height / (a.height * b.width) - 1) <= ASPECT_RATIO_TOLERANCE;
}

static bool has_same_extent(extent a, extent b)
{
    return a.width == b.width && a.height == b.height;
}

static bool are_boxes_in_bounds(const sl_sample *sample, extent bounds)
{
    for (size_t i = 0; i < sample->box_count; i++) {
        const sl_sample_box *box = &sample->boxes[i];
        if (fmax(box->xmin, box->xmax) > bounds.width * MAX_OVERFLOW_FACTOR + 1 ||
            fmax(box->ymin, box->ymax) > bounds.height * MAX_OVERFLOW_FACTOR + 1)
            return false;
    }
    return true;
}

static sl_box_frame select_unique_frame(bool upright, bool stored)
{
    return upright == stored ? SL_FRAME_UNKNOWN : upright ? SL_FRAME_UPRIGHT : SL_FRAME_STORED;
}

sl_box_frame sl_sample_infer_box_frame(const sl_sample *sample, const sl_image_info *image)
{
    if (!sl_orientation_swaps_axes(image->orientation) || sample->normalized)
        return SL_FRAME_UNKNOWN;
    extent stated = get_stated_extent(sample), upright = get_image_extent(image, SL_FRAME_UPRIGHT),
           stored = get_image_extent(image, SL_FRAME_STORED);
    sl_box_frame frame =
        select_unique_frame(has_same_extent(stated, upright), has_same_extent(stated, stored));
    if (frame == SL_FRAME_UNKNOWN && stated.width)
        frame = select_unique_frame(has_same_aspect_ratio(stated, upright),
                                    has_same_aspect_ratio(stated, stored));
    if (frame != SL_FRAME_UNKNOWN && are_boxes_in_bounds(sample, stated))
        return frame;
    /* Some tools declare the size in the file's header, yet display the image rotated. */
    sl_box_frame frame_from_bounds =
        select_unique_frame(are_boxes_in_bounds(sample, upright), are_boxes_in_bounds(sample, stored));
    return frame_from_bounds == SL_FRAME_UNKNOWN ? frame : frame_from_bounds;
}

/* Either the image was resized after labelling, and the boxes refer to the stated size, or that size is
 * wrong. Resizing keeps the aspect ratio, or produces a square. */
static bool was_resized(const sl_sample *sample, extent stated, extent actual, const char *box_scale)
{
    if (box_scale)
        return strcmp(box_scale, "stated") == 0;
    bool fits_stated = are_boxes_in_bounds(sample, stated);
    if (fits_stated != are_boxes_in_bounds(sample, actual))
        return fits_stated;
    return has_same_aspect_ratio(stated, actual) || actual.width == actual.height;
}

typedef struct box_normalizer {
    const sl_sample *sample;
    extent reference_extent;
    sl_orientation orientation;
    sl_sample_warning_visitor *visit;
    void *context;
    sl_error *err;
} box_normalizer;

static sl_status report_warning(const box_normalizer *normalizer, sl_sample_warning kind, const char *detail)
{
    return normalizer->visit(normalizer->context, kind, normalizer->sample->source, detail, normalizer->err);
}

static sl_status report_box_warning(const box_normalizer *normalizer, sl_sample_warning kind, size_t index)
{
    const sl_sample_box *box = &normalizer->sample->boxes[index];
    char detail[160];
    snprintf(detail, sizeof detail, "box %zu, from (%g, %g) to (%g, %g) in %gx%g", index + 1, box->xmin,
             box->ymin, box->xmax, box->ymax, normalizer->reference_extent.width,
             normalizer->reference_extent.height);
    return report_warning(normalizer, kind, detail);
}

static sl_status select_reference_extent(box_normalizer *normalizer, const sl_dataset *dataset,
                                         const sl_image_info *image)
{
    const sl_sample *sample = normalizer->sample;
    sl_box_frame frame = sl_sample_infer_box_frame(sample, image);
    if (frame == SL_FRAME_UNKNOWN) {
        frame = dataset->box_frame;
        if (image->orientation != SL_UPRIGHT && sample->box_count && !dataset->options.box_frame)
            SL_TRY(report_warning(normalizer, SL_WARNING_FRAME_ASSUMED,
                                  frame == SL_FRAME_UNKNOWN ? "taken as labelled upright"
                                  : frame == SL_FRAME_STORED
                                      ? "taken as labelled as stored, like the other photos"
                                      : "taken as labelled upright, like the other photos"));
    }
    normalizer->orientation = frame == SL_FRAME_STORED ? image->orientation : SL_UPRIGHT;
    normalizer->reference_extent = sample->normalized ? (extent){1, 1} : get_image_extent(image, frame);
    extent stated = get_stated_extent(sample), actual = normalizer->reference_extent;
    if (!stated.width || has_same_extent(stated, actual))
        return SL_OK;
    if (was_resized(sample, stated, actual, dataset->options.box_scale))
        normalizer->reference_extent = stated;
    char detail[160];
    snprintf(detail, sizeof detail, "stated as %gx%g but is %gx%g; boxes were taken as drawn on %gx%g",
             stated.width, stated.height, actual.width, actual.height, normalizer->reference_extent.width,
             normalizer->reference_extent.height);
    return report_warning(normalizer, SL_WARNING_SIZE_MISMATCH, detail);
}

static float normalize_coordinate(double pixels, double side, bool *clipped)
{
    double normalized = pixels / side;
    *clipped |= normalized < -ROUNDING_TOLERANCE || normalized > 1 + ROUNDING_TOLERANCE;
    return (float)(normalized > 0 ? fmin(normalized, 1) : 0);
}

static sl_status normalize_box(const box_normalizer *normalizer, size_t index, sl_sample_box *boxes,
                               size_t *count)
{
    const sl_sample_box *box = &normalizer->sample->boxes[index];
    bool clipped = false;
    sl_image_box annotated = {
        normalize_coordinate(fmin(box->xmin, box->xmax), normalizer->reference_extent.width, &clipped),
        normalize_coordinate(fmin(box->ymin, box->ymax), normalizer->reference_extent.height, &clipped),
        normalize_coordinate(fmax(box->xmin, box->xmax), normalizer->reference_extent.width, &clipped),
        normalize_coordinate(fmax(box->ymin, box->ymax), normalizer->reference_extent.height, &clipped)};
    sl_image_box upright_box = sl_box_apply_orientation(annotated, normalizer->orientation);
    if (upright_box.xmin >= upright_box.xmax || upright_box.ymin >= upright_box.ymax)
        return report_box_warning(normalizer, SL_WARNING_BOX_DROPPED, index);
    boxes[(*count)++] =
        (sl_sample_box){upright_box.xmin, upright_box.ymin, upright_box.xmax, upright_box.ymax,
                        box->label,       box->difficult,   box->id};
    if (box->xmin > box->xmax || box->ymin > box->ymax)
        SL_TRY(report_box_warning(normalizer, SL_WARNING_BOX_REVERSED, index));
    return clipped ? report_box_warning(normalizer, SL_WARNING_BOX_CLIPPED, index) : SL_OK;
}

sl_status sl_sample_normalize_boxes(const sl_dataset *dataset, const sl_sample *sample,
                                    const sl_image_info *image, sl_sample_box *boxes, size_t *count,
                                    sl_sample_warning_visitor *visit, void *context, sl_error *err)
{
    box_normalizer normalizer = {.sample = sample, .visit = visit, .context = context, .err = err};
    *count = 0;
    if (!dataset->format->detection)
        return SL_OK;
    if (sample->unannotated)
        return report_warning(&normalizer, SL_WARNING_NO_ANNOTATION, "");
    SL_TRY(select_reference_extent(&normalizer, dataset, image));
    for (size_t i = 0; i < sample->box_count; i++)
        SL_TRY(normalize_box(&normalizer, i, boxes, count));
    return sample->box_count ? SL_OK : report_warning(&normalizer, SL_WARNING_NO_OBJECTS, "");
}
