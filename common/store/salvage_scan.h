/* Candidate records and error reporting, shared by the backends' salvage scans. */
#ifndef SL_STORE_SALVAGE_SCAN_H
#define SL_STORE_SALVAGE_SCAN_H

#include "common/base/arena.h"
#include "common/store/salvage.h"

/* A record whose value is yet to be read from `location`, which the backend defines. */
typedef struct sl_salvage_candidate {
    sl_bytes key;
    uint64_t priority; /* Among candidates with the same key, the highest wins. */
    uint64_t location, size;
    uint32_t flags;
} sl_salvage_candidate;

typedef struct sl_salvage_candidates {
    sl_salvage_candidate *items;
    size_t count, capacity;
    sl_arena keys;
} sl_salvage_candidates;

/* Copies the key. */
sl_status sl_salvage_candidates_add(sl_salvage_candidates *candidates, sl_salvage_candidate candidate,
                                    sl_error *err);
/* Keeps one candidate per key, in key order. */
void sl_salvage_candidates_deduplicate(sl_salvage_candidates *candidates);
void sl_salvage_candidates_free(sl_salvage_candidates *candidates);

/* Reports the error in *err as corruption, unless it is out of memory. */
sl_status sl_salvage_report(const sl_salvage_visitor *visitor, sl_status status, sl_corruption corruption,
                            sl_error *err);

sl_status sl_lmdb_salvage(const char *directory, const sl_salvage_visitor *visitor, sl_error *err);
sl_status sl_leveldb_salvage(const char *directory, const sl_salvage_visitor *visitor, sl_error *err);
/* The library silently ignores a log's truncated end, or zeros within it. */
sl_status sl_leveldb_check_logs(const char *directory, sl_error *err);

#endif
