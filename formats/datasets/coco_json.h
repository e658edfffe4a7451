/* Streaming parser for COCO JSON, which is too large to load as one tree. */
#ifndef SL_DATASETS_COCO_JSON_H
#define SL_DATASETS_COCO_JSON_H

#include <jansson.h>

#include "common/base/string_utils.h"
#include "formats/datasets/sample.h"

typedef enum sl_coco_section {
    SL_COCO_IMAGES,
    SL_COCO_ANNOTATIONS,
    SL_COCO_CATEGORIES,
    SL_COCO_SECTION_COUNT
} sl_coco_section;

/* Visits each element of the three arrays, without its segmentation. Errors get the source location as a
 * prefix. */
typedef sl_status sl_coco_visitor(void *context, sl_coco_section section, const json_t *element,
                                  sl_error *err);
sl_status sl_coco_visit(const sl_source_file *file, sl_coco_visitor *visit, void *context, sl_error *err);

/* Whether the file is an object with one of those arrays and ids in it. */
bool sl_is_coco_json(const sl_source_file *file);

/* Returns a numeric or string id as a string, or NULL for any other type. */
const char *sl_coco_format_id(const json_t *value, sl_short_text *buffer);
/* Returns a number, which may be quoted; else 0. */
double sl_coco_get_number(const json_t *value);
/* Reads `bbox` and `iscrowd`. */
bool sl_coco_parse_box(const json_t *annotation, sl_sample_box *box);

#endif
