/* Bounding box geometry (area, intersection, IoU), usually in normalized coordinates. */
#ifndef SL_BASE_BOX_H
#define SL_BASE_BOX_H

#include "common/base/checked_math.h"

typedef struct sl_rect {
    float x1, y1, x2, y2;
} sl_rect;

static inline float sl_rect_compute_area(sl_rect box)
{
    return box.x2 > box.x1 && box.y2 > box.y1 ? (box.x2 - box.x1) * (box.y2 - box.y1) : 0;
}

static inline sl_rect sl_rect_intersect(sl_rect a, sl_rect b)
{
    sl_rect intersection = {SL_MAX(a.x1, b.x1), SL_MAX(a.y1, b.y1), SL_MIN(a.x2, b.x2), SL_MIN(a.y2, b.y2)};
    return intersection;
}

/* Intersection over union. */
static inline float sl_rect_compute_iou(sl_rect a, sl_rect b)
{
    float intersection = sl_rect_compute_area(sl_rect_intersect(a, b));
    return intersection > 0
               ? intersection / (sl_rect_compute_area(a) + sl_rect_compute_area(b) - intersection)
               : 0;
}

/* The fraction of the area of `a` that lies in `b`. */
static inline float sl_rect_compute_coverage(sl_rect a, sl_rect b)
{
    float intersection = sl_rect_compute_area(sl_rect_intersect(a, b));
    return intersection > 0 ? intersection / sl_rect_compute_area(a) : 0;
}

#endif
