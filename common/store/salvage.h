/* Salvage: reads the recoverable records of a corrupt store or bare database. It writes nothing. */
#ifndef SL_STORE_SALVAGE_H
#define SL_STORE_SALVAGE_H

#include "common/store/summary.h"

/* Valid only during the callback. */
typedef struct sl_salvaged_record {
    sl_record_info info;
    sl_bytes value;
    bool has_index_info; /* `info` comes from the index. Otherwise it has only the key. */
    bool verified;       /* A checksum has verified the key and the value. */
} sl_salvaged_record;

typedef struct sl_corruption {
    const char *message;
    uint64_t lost_count;        /* The number of records known to be lost. */
    bool loss_unknown;          /* More may be lost. */
    const sl_record_info *info; /* If it is one record whose index entry is intact, else NULL. */
    uint64_t record;            /* That record's index. */
} sl_corruption;

typedef struct sl_salvage_visitor {
    sl_status (*on_record)(void *context, const sl_salvaged_record *record, sl_error *err);
    sl_status (*on_corruption)(void *context, const sl_corruption *corruption, sl_error *err);
    void *context;
} sl_salvage_visitor;

struct sl_manifest;

/* Visits the readable records in order, and the corruption between them. Corruption is not a failure.
 *
 * Before the first visit, *manifest receives what is known of the store. If its file is lost, that is no
 * shards and at best the class names and color order. Free it whether or not this succeeds. Where a
 * database's own structure must be scanned, its keys are held in memory. */
sl_status sl_store_salvage(const char *path, struct sl_manifest *manifest, const sl_salvage_visitor *visitor,
                           sl_error *err);

#endif
