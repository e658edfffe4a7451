/* A histogram of labels, with a reservoir sample of the records that have each. */
#ifndef SL_DBTOOL_INSPECT_LABEL_HISTOGRAM_H
#define SL_DBTOOL_INSPECT_LABEL_HISTOGRAM_H

#include "common/base/hash_table.h"
#include "dbtool/inspect/diagnostics.h"

enum { RESERVOIR_SIZE = 12 };

typedef struct label_bin {
    int32_t label;
    uint64_t records, boxes;
    uint64_t last_record;
    uint64_t samples[RESERVOIR_SIZE]; /* Only the first `records` are valid, if that is fewer. */
} label_bin;

/* Zero-initialized means empty. */
typedef struct label_histogram {
    label_bin *classes;
    size_t count, capacity;
    sl_index_map index_by_label; /* Into `classes`. */
} label_histogram;

/* Counts the record's boxes or, if it is not for detection, its label. */
sl_status label_histogram_add_record(label_histogram *histogram, uint64_t record, const sl_record_info *info,
                                     bool detection, sl_error *err);
/* Adds the named classes that never occurred, and sorts by label. Nothing can be counted afterwards. */
sl_status label_histogram_finish(label_histogram *histogram, const sl_store_summary *summary, bool detection,
                                 sl_error *err);
void label_histogram_free(label_histogram *histogram);

/* {"label", "name", "records", "boxes"}, or NULL if out of memory. */
json_t *label_bin_to_json(const label_bin *entry, const sl_store_summary *summary);

#endif
