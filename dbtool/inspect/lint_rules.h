/* The lint rules for images, boxes and classes. */
#ifndef SL_DBTOOL_INSPECT_LINT_RULES_H
#define SL_DBTOOL_INSPECT_LINT_RULES_H

#include "dbtool/inspect/label_histogram.h"

/* The typical image geometry of a store, for outlier detection. */
typedef struct image_baseline {
    double area, aspect;  /* Medians. */
    sl_image_shape shape; /* Zero unless nearly all images share it. */
} image_baseline;

enum { BASELINE_SAMPLE_COUNT = 101 };

/* Takes up to BASELINE_SAMPLE_COUNT shapes of readable images. */
image_baseline compute_image_baseline(const sl_image_shape *shapes, size_t count);

void lint_image(diagnostic_list *diagnostics, const image_baseline *baseline, uint64_t record,
                const sl_record_info *info);

/* False for an empty box, and for one with a NaN or infinite corner. */
bool box_has_area(const sl_record_box *box);
sl_status lint_boxes(diagnostic_list *diagnostics, uint64_t record, const sl_record_info *info,
                     sl_buffer *scratch, sl_error *err);

/* `other` may be NULL. */
void lint_classes(diagnostic_list *diagnostics, const label_histogram *histogram, bool detection,
                  const sl_store_summary *summary, const sl_store_summary *other);

#endif
