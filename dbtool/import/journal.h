/* A store's JSON Lines log of warnings (the notes file) or of rejects, created only if it has entries. Each
 * entry has the number of its `record` or, for a reject, of the next one. */
#ifndef SL_DBTOOL_IMPORT_JOURNAL_H
#define SL_DBTOOL_IMPORT_JOURNAL_H

#include <jansson.h>

#include "common/base/buffer.h"
#include "common/base/path.h"
#include "common/platform/file.h"

/* Safe to close if zero-initialized. */
typedef struct import_journal {
    sl_path path;
    sl_file *file;
    sl_buffer pending;
    uint64_t resumed_count; /* Entries retained from an interrupted import. */
} import_journal;

/* Starts the file `name` in `store` as a copy of that in `base`, which may be NULL. */
sl_status journal_start(import_journal *journal, const char *store, const char *base, const char *name,
                        sl_error *err);
/* Or resumes one that was started that way, dropping the entries from `next_record` on. */
sl_status journal_resume(import_journal *journal, const char *store, const char *base, const char *name,
                         uint64_t next_record, sl_error *err);

/* Takes ownership of `entry`. NULL is reported as out of memory. */
sl_status journal_add(import_journal *journal, json_t *entry, sl_error *err);
sl_status journal_sync(import_journal *journal, sl_error *err);
void journal_close(import_journal *journal);

/* Visits the entries of a store's file, if it exists. Each is valid only during the visit. */
typedef sl_status journal_visitor(void *context, json_t *entry, sl_error *err);
sl_status journal_visit(const char *store, const char *name, journal_visitor *visit, void *context,
                        sl_error *err);

#endif
