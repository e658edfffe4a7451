/* A worker pool that converts entries in parallel and delivers the items in order on the caller's thread.
 * Besides each worker's memory for one image, it buffers at most about 256 MB. */
#ifndef SL_DBTOOL_IMPORT_PIPELINE_H
#define SL_DBTOOL_IMPORT_PIPELINE_H

#include "dbtool/import/record_builder.h"

typedef struct import_pipeline import_pipeline;
typedef sl_status import_item_visitor(void *context, import_item *item, sl_error *err);

/* With no workers, each entry is converted synchronously. Close the pipeline even on failure. */
sl_status pipeline_open(const import_input *input, int worker_count, import_item_visitor *visit,
                        void *context, import_pipeline **pipeline, sl_error *err);
/* `pipeline` may be NULL. */
void pipeline_close(import_pipeline *pipeline);

/* These visit finished items, and return a visit's failure. */
sl_status pipeline_add(import_pipeline *pipeline, const import_entry *entry, uint64_t position,
                       sl_error *err);
sl_status pipeline_finish(import_pipeline *pipeline, sl_error *err);

#endif
