/* Reads Caffe's image lists as its ImageData layer does: labels are arbitrary integers, with no class
 * table. */
#ifndef SL_DATASETS_IMAGE_LIST_H
#define SL_DATASETS_IMAGE_LIST_H

#include <stdint.h>

#include "common/base/error.h"

/* Valid only during the visit. */
typedef struct sl_list_entry {
    const char *image; /* With forward slashes. */
    bool labelled;     /* Otherwise the label is 0. */
    int32_t label;
    uint64_t line;
} sl_list_entry;

/* The error of a failed visit is prefixed with the file name and line number. */
typedef sl_status sl_list_visitor(void *context, const sl_list_entry *entry, sl_error *err);
sl_status sl_list_visit(const char *path, sl_list_visitor *visit, void *context, sl_error *err);

#endif
