/* Selects the records on a `browse` page and creates their thumbnails. */
#ifndef SL_DBTOOL_GALLERY_H
#define SL_DBTOOL_GALLERY_H

#include "dbtool/inspect/store_scan.h"

typedef struct record_selection {
    uint64_t *records; /* Ascending. The caller frees them, even if selection fails. */
    size_t count, limit;
} record_selection;

/* Selects up to `limit` records: one of each class, rarest first; the diagnostics' examples; more of each
 * class, up to half of the limit; and the rest at random. The selection is deterministic for a store. */
sl_status gallery_select_records(const store_scan *scan, size_t limit, record_selection *selection,
                                 sl_error *err);

/* Appends {"record", "source", "label", "width", "height", "boxes", "thumbnail" or "error"} for each. */
sl_status gallery_create_thumbnails(sl_store *store, const record_selection *selection, bool rgb,
                                    json_t *thumbnails, sl_error *err);

#endif
