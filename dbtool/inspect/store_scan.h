/* Scans a store to collect the statistics and diagnostics for `lint` and `browse`. */
#ifndef SL_DBTOOL_INSPECT_STORE_SCAN_H
#define SL_DBTOOL_INSPECT_STORE_SCAN_H

#include "dbtool/inspect/duplicates.h"
#include "dbtool/inspect/label_histogram.h"

/* Bins are log-spaced by a factor of sqrt(2); the end bins include all values beyond them. */
enum { HISTOGRAM_BINS = 15 };

/* Fill in the first group and zero the rest. Free it even if the scan fails. */
typedef struct store_scan {
    sl_store *store;
    sl_store *other;      /* A store to check for the same images. May be NULL. */
    uint64_t read_budget; /* Record bytes. A larger store is sampled in evenly spaced runs. */
    diagnostic_list diagnostics;

    bool detection;
    uint64_t described_count, read_count,
        box_count; /* An index also describes the records that are not read. */
    label_histogram classes;
    uint64_t box_sizes[HISTOGRAM_BINS];         /* sqrt(box area / image area), from 1/128 to 1. */
    uint64_t box_aspect_ratios[HISTOGRAM_BINS]; /* Aspect ratio (width / height), centered on 1. */
    uint64_t image_sizes[HISTOGRAM_BINS];       /* The longer side, from 32 to 4096 pixels. */
} store_scan;

sl_status store_scan_run(store_scan *scan, sl_error *err);
/* The output of `lint --json`, or NULL if out of memory. */
json_t *store_scan_to_json(const store_scan *scan);
void store_scan_free(store_scan *scan);

#endif
