/* Duplicate detection: finds records with byte-identical image files or pixels, by their 64-bit hashes. */
#ifndef SL_DBTOOL_DUPLICATES_H
#define SL_DBTOOL_DUPLICATES_H

#include "dbtool/inspect/diagnostics.h"

/* To bound memory, a large store is compared in several rounds, each on one partition of the hashes. Set
 * `round_count` and zero the rest; in each round, add every record and then report. */
typedef struct duplicate_finder {
    uint64_t round_count, round;
    struct fingerprint *fingerprints;
    size_t count, capacity;
} duplicate_finder;

uint64_t duplicates_get_round_count(uint64_t records);

sl_status duplicates_add(duplicate_finder *finder, uint64_t number, const sl_record *record, bool in_other,
                         sl_error *err);
/* Also starts the next round. `other` may be NULL. */
sl_status duplicates_report(duplicate_finder *finder, sl_store *store, sl_store *other,
                            diagnostic_list *diagnostics, sl_error *err);
void duplicates_free(duplicate_finder *finder);

#endif
