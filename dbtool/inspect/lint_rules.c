#include "dbtool/inspect/lint_rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The titles in diagnostics.c quote some of these thresholds. */
static const double outlier_area_ratio = 16, outlier_aspect_ratio = 4, dominant_shape_fraction = 0.95;
static const double min_box_pixels = 4, min_box_fraction = 0.01, bounds_tolerance = 0.001,
                    duplicate_iou_threshold = 0.95;
enum { RARE_FACTOR = 10, MAX_NEIGHBORS = 256 };

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double compute_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static bool has_same_size(sl_image_shape a, sl_image_shape b)
{
    return a.height == b.height && a.width == b.width;
}

image_baseline compute_image_baseline(const sl_image_shape *shapes, size_t count)
{
    image_baseline baseline = {0};
    double areas[BASELINE_SAMPLE_COUNT], aspects[BASELINE_SAMPLE_COUNT];
    for (size_t i = 0; i < count; i++) {
        areas[i] = (double)shapes[i].width * shapes[i].height;
        aspects[i] = (double)shapes[i].width / shapes[i].height;
        size_t match_count = 0;
        for (size_t j = 0; j < count; j++)
            match_count += has_same_size(shapes[i], shapes[j]);
        if ((double)match_count >= dominant_shape_fraction * (double)count)
            baseline.shape = shapes[i];
    }
    if (count) {
        baseline.area = compute_median(areas, count);
        baseline.aspect = compute_median(aspects, count);
    }
    return baseline;
}

/* Returns NULL unless the image is an outlier. */
static const char *describe_outlier(const image_baseline *baseline, sl_image_shape shape)
{
    if (!baseline->area)
        return nullptr;
    double area = (double)shape.width * shape.height / baseline->area;
    double aspect = (double)shape.width / shape.height / baseline->aspect;
    if (area > outlier_area_ratio || area < 1 / outlier_area_ratio)
        return area > 1 ? "larger" : "smaller";
    if (aspect > outlier_aspect_ratio || aspect < 1 / outlier_aspect_ratio)
        return aspect > 1 ? "wider" : "taller";
    return nullptr;
}

void lint_image(diagnostic_list *diagnostics, const image_baseline *baseline, uint64_t record,
                const sl_record_info *info)
{
    sl_image_shape shape = info->shape;
    if (shape.width < 1 || shape.height < 1)
        REPORT_RECORD_DIAGNOSTIC(diagnostics, UNREADABLE_IMAGES, record, info,
                                 "'dbtool verify --deep' says why");
    else if (baseline->shape.width && !has_same_size(shape, baseline->shape))
        REPORT_RECORD_DIAGNOSTIC(diagnostics, ODD_SIZES, record, info, "%dx%d, where nearly all are %dx%d",
                                 shape.width, shape.height, baseline->shape.width, baseline->shape.height);
    else if (describe_outlier(baseline, shape))
        REPORT_RECORD_DIAGNOSTIC(diagnostics, ODD_SIZES, record, info, "%dx%d, far %s than most", shape.width,
                                 shape.height, describe_outlier(baseline, shape));
}

static double get_box_width(const sl_record_box *box)
{
    return (double)box->xmax - box->xmin;
}

static double get_box_height(const sl_record_box *box)
{
    return (double)box->ymax - box->ymin;
}

bool box_has_area(const sl_record_box *box)
{
    return get_box_width(box) > 0 && get_box_height(box) > 0 &&
           isfinite(get_box_width(box) + get_box_height(box));
}

static void lint_box(diagnostic_list *diagnostics, uint64_t record, const sl_record_info *info,
                     const sl_record_box *box)
{
    /* The epsilon keeps a side of exactly the limit from rounding to below it. */
    double width = get_box_width(box) + 1e-6, height = get_box_height(box) + 1e-6;
    double pixel_width = width * info->shape.width, pixel_height = height * info->shape.height;
    if (!box_has_area(box) || fminf(box->xmin, box->ymin) < -bounds_tolerance ||
        fmaxf(box->xmax, box->ymax) > 1 + bounds_tolerance)
        REPORT_RECORD_DIAGNOSTIC(diagnostics, BAD_BOXES, record, info,
                                 "label %d from (%.3g, %.3g) to (%.3g, %.3g)", box->label, box->xmin,
                                 box->ymin, box->xmax, box->ymax);
    else if (info->shape.width &&
             (fmin(width, height) < min_box_fraction || fmin(pixel_width, pixel_height) < min_box_pixels))
        REPORT_RECORD_DIAGNOSTIC(diagnostics, TINY_BOXES, record, info, "label %d, %.0fx%.0f pixels",
                                 box->label, pixel_width, pixel_height);
}

static double compute_iou(const sl_record_box *a, const sl_record_box *b)
{
    sl_record_box intersection = {.xmin = fmaxf(a->xmin, b->xmin),
                                  .ymin = fmaxf(a->ymin, b->ymin),
                                  .xmax = fminf(a->xmax, b->xmax),
                                  .ymax = fminf(a->ymax, b->ymax)};
    double intersection_area =
        box_has_area(&intersection) ? get_box_width(&intersection) * get_box_height(&intersection) : 0;
    return intersection_area /
           (get_box_width(a) * get_box_height(a) + get_box_width(b) * get_box_height(b) - intersection_area);
}

static int compare_by_corner(const void *a, const void *b)
{
    const sl_record_box *first = a, *second = b;
    if (first->xmin != second->xmin)
        return COMPARE(first->xmin, second->xmin);
    return first->ymin != second->ymin ? COMPARE(first->ymin, second->ymin)
                                       : COMPARE(first->label, second->label);
}

/* Boxes with so high an IoU have nearly the same left edge, so a sweep avoids testing every pair. */
static const sl_record_box *find_duplicate_box(const sl_record_box *sorted, size_t index)
{
    const sl_record_box *box = &sorted[index];
    double max_x_distance = get_box_width(box) * (1 / duplicate_iou_threshold - 1);
    for (size_t distance = 1;
         distance <= SL_MIN(index, MAX_NEIGHBORS) && box->xmin - (box - distance)->xmin <= max_x_distance;
         distance++)
        if (compute_iou(box, box - distance) >= duplicate_iou_threshold)
            return box - distance;
    return nullptr;
}

sl_status lint_boxes(diagnostic_list *diagnostics, uint64_t record, const sl_record_info *info,
                     sl_buffer *scratch, sl_error *err)
{
    if (!info->box_count)
        REPORT_RECORD_DIAGNOSTIC(diagnostics, NO_BOXES, record, info, "all of it counts as background");
    SL_TRY(sl_buffer_resize(scratch, info->box_count * sizeof *info->boxes, err));
    sl_record_box *sorted = (sl_record_box *)scratch->data;
    size_t count = 0;
    for (size_t i = 0; i < info->box_count; i++) {
        lint_box(diagnostics, record, info, &info->boxes[i]);
        if (box_has_area(&info->boxes[i]))
            sorted[count++] = info->boxes[i];
    }
    if (count > 1)
        qsort(sorted, count, sizeof *sorted, compare_by_corner);
    for (size_t i = 1; i < count; i++) {
        const sl_record_box *duplicate = find_duplicate_box(sorted, i);
        if (duplicate)
            REPORT_RECORD_DIAGNOSTIC(diagnostics, REPEATED_BOXES, record, info,
                                     "labels %d and %d at (%.0f, %.0f)", duplicate->label, sorted[i].label,
                                     duplicate->xmin * info->shape.width,
                                     duplicate->ymin * info->shape.height);
    }
    return SL_OK;
}

static uint64_t get_class_size(const label_bin *entry, bool detection)
{
    return detection ? entry->boxes : entry->records;
}

void lint_classes(diagnostic_list *diagnostics, const label_histogram *histogram, bool detection,
                  const sl_store_summary *summary, const sl_store_summary *other)
{
    const char *unit = detection ? "boxes" : "records";
    uint64_t largest = 0;
    for (size_t i = 0; i < histogram->count; i++)
        largest = SL_MAX(largest, get_class_size(&histogram->classes[i], detection));
    for (size_t i = 0; i < histogram->count; i++) {
        const label_bin *entry = &histogram->classes[i];
        uint64_t size = get_class_size(entry, detection);
        const char *name = get_class_name(summary, entry->label);
        bool bad = entry->label < (detection ? 1 : 0) || (summary->class_count && !name);
        diagnostic_kind kind = bad ? BAD_LABELS : size ? RARE_CLASSES : EMPTY_CLASSES;
        if ((bad || !size || size * RARE_FACTOR < largest) && diagnostics_count(diagnostics, kind))
            diagnostics_add_example(
                diagnostics, kind, label_bin_to_json(entry, summary),
                json_sprintf("%" PRIu64 " of the %s; the largest class has %" PRIu64, size, unit, largest));
        const char *other_name = other ? get_class_name(other, entry->label) : nullptr;
        if (name && other_name && strcmp(name, other_name) != 0 &&
            diagnostics_count(diagnostics, DIFFERENT_CLASSES))
            diagnostics_add_example(diagnostics, DIFFERENT_CLASSES, label_bin_to_json(entry, summary),
                                    json_sprintf("there it is '%s'", other_name));
    }
}
