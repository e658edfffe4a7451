/* Opens and reads the store that a data layer names. Everything except opening is thread-safe. */
#ifndef SL_LOADER_SOURCE_H
#define SL_LOADER_SOURCE_H

#include "common/store/reader.h"
#include "formats/caffe/record.h"
#include "train/loader/loader.h"

/* Opens `path`, or if that is NULL resolves the layer's source. An ImageData layer accepts a list file as
 * well as a store. Returns SL_NOT_FOUND only if it is absent. */
sl_status sl_source_open_store(const sl_document *document, const Caffe__LayerParameter *layer,
                               const char *path, sl_store **store, sl_error *err);

static inline bool sl_source_is_list(const sl_store *store)
{
    return !sl_store_get_summary(store)->backend;
}

/* Zero it before first use. Its memory is reused between records. */
typedef struct sl_source_record {
    sl_buffer bytes;
    sl_record view;
} sl_source_record;

/* Errors name the record. */
sl_status sl_source_read(sl_store *store, uint64_t record_index, sl_source_record *record, sl_error *err);
void sl_source_record_free(sl_source_record *record);

/* Printable, and "?" if it cannot be read. */
sl_short_text sl_source_get_key(sl_store *store, uint64_t record);

/* Prefixes an error message with the store and the record. Returns `status`. */
sl_status sl_source_prefix_error(sl_store *store, uint64_t record, sl_status status, sl_error *err);

#endif
