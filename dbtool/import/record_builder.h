/* Converts one input entry into a serialized record. */
#ifndef SL_DBTOOL_IMPORT_RECORD_BUILDER_H
#define SL_DBTOOL_IMPORT_RECORD_BUILDER_H

#include "common/image/decode.h"
#include "dbtool/import/input.h"
#include "formats/caffe/record.h"

typedef struct import_warning {
    sl_sample_warning kind;
    const char *detail;
} import_warning;

/* Zero-initialize it. An item is reusable. */
typedef struct import_item {
    import_entry entry;
    uint64_t position; /* In its split, rejects included. */

    sl_status status; /* Unless SL_OK, `error` says why there is no record. */
    sl_error error;
    sl_buffer value;
    sl_record_info info; /* Without a key, unless it came from a database. */
    import_warning *warnings;
    size_t warning_count, warning_capacity;
    sl_record record;
    sl_arena arena;
} import_item;

/* Per-thread scratch memory. Zero-initialize it. */
typedef struct record_builder_scratch {
    sl_buffer file, data;
    sl_image_decoder decoder;
    sl_image image, back_buffer;
} record_builder_scratch;

/* Borrows the entry; record_builder_copy_entry() then deep-copies it. */
void record_builder_start(import_item *item, const import_entry *entry, uint64_t position);
sl_status record_builder_copy_entry(import_item *item, sl_error *err);

/* Thread-safe. */
void record_builder_convert(const import_input *input, import_item *item, record_builder_scratch *scratch);

void record_builder_free_item(import_item *item);
void record_builder_free_scratch(record_builder_scratch *scratch);

#endif
