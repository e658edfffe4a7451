/* Store verification: checks every byte against its checksum. */
#ifndef SL_STORE_VERIFY_H
#define SL_STORE_VERIFY_H

#include "common/base/progress.h"
#include "common/store/reader.h"

typedef sl_status sl_verify_error_visitor(void *context, const char *message, sl_error *err);

/* Compares a shard and its index with the manifest, and reports each error, naming the affected records.
 * Corruption is not a failure. `progress`, which may be NULL, counts the shard's bytes. */
sl_status sl_store_verify_shard(sl_store *store, size_t shard, sl_progress *progress,
                                sl_verify_error_visitor *report, void *context, sl_error *err);

#endif
