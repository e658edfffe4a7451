/* Opens a store or a bare database as a command's input, and derives the metadata that a bare one lacks. */
#ifndef SL_DBTOOL_SHARED_INPUT_H
#define SL_DBTOOL_SHARED_INPUT_H

#include "common/store/manifest.h"
#include "dbtool/shared/records.h"
#include "formats/caffe/labelmap.h"

typedef struct input_options {
    const char *labels;
    bool rgb;
} input_options;

#define LABELS_OPTION(options)                                                                               \
    {"labels", "FILE", "a labelmap.prototxt, for an input without class names", .text = &(options).labels}

typedef struct input_store {
    sl_store *store;
    /* A bare database's label counts, boxes and shape stay zero until input_count_labels(). */
    sl_store_summary summary;
    sl_labelmap map;
    sl_manifest counts;
} input_store;

/* On failure nothing is left to close. A zero-initialized input is safe to close. */
sl_status input_store_open(const char *path, const input_options *options, input_store *input, sl_error *err);
void input_store_close(input_store *input);

/* If `summary` has no class names, loads those of --labels, or else of a label map in `directory`. */
sl_status input_load_class_names(const char *directory, const input_options *options, sl_labelmap *map,
                                 sl_store_summary *summary, sl_error *err);

sl_status input_count_labels(input_store *input, sl_error *err);
/* The lower bound of `label` in summary->labels. */
size_t find_label_index(const sl_store_summary *summary, int32_t label);

/* Whether the records are images with boxes, as opposed to images with a label each. */
sl_status input_is_detection(const input_store *input, bool *detection, sl_error *err);

/* Valid only during the visit. The visitor may modify `parsed`. */
typedef struct input_record {
    uint64_t number;
    sl_record_info info;
    sl_bytes value;
    sl_record *parsed;
} input_record;

typedef sl_status input_visitor(void *context, const input_record *record, sl_error *err);

/* Reads, validates and visits every record in order, showing progress as `task`. Ctrl-C interrupts it. */
sl_status input_store_read(const input_store *input, const char *task, input_visitor *visit, void *context,
                           sl_error *err);

#endif
