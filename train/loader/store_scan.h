/* Scans a store for what a loader must know before the first batch. */
#ifndef SL_LOADER_STORE_SCAN_H
#define SL_LOADER_STORE_SCAN_H

#include "train/loader/source.h"

typedef struct sl_source_scan {
    sl_image_shape image; /* The first image's size. Encoded images count as color if any in the sample is. */
    bool encoded, detection, floats;
    uint64_t decoded_bytes; /* Of all images, estimated from the sample. */
    int max_boxes;          /* For detection: at least 1. For a bare database, an estimate with a margin. */
} sl_source_scan;

sl_status sl_source_scan_store(sl_store *store, sl_source_scan *scan, sl_error *err);

#endif
