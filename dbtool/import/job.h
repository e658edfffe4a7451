/* The state of one import, and its stages. */
#ifndef SL_DBTOOL_IMPORT_JOB_H
#define SL_DBTOOL_IMPORT_JOB_H

#include "common/store/manifest.h"
#include "common/store/staging.h"
#include "dbtool/import/input.h"

/* Hashes that must match between an interrupted import and the one that resumes it. */
typedef struct import_fingerprint {
    uint64_t options, input, base_stores;
} import_fingerprint;

/* The output store of a split. */
typedef struct import_output {
    const sl_split *split;
    sl_path path, staging_path;
    sl_store *base; /* The store that is appended to, or NULL. */
} import_output;

typedef struct import_job {
    const import_request *request;
    sl_staging staging;
    sl_store *existing_store; /* The store whose classes keep their labels, or NULL. */
    import_input input;
    bool nested;            /* The output holds a store for each split. */
    import_output *outputs; /* One for each split. */
    import_fingerprint fingerprint;
    bool fingerprint_saved;
    bool resumable;
    uint64_t error_count; /* Images that fail the import. After the first, nothing is written. */
    sl_error first_error;
} import_job;

/* output_stores.c */
sl_status open_existing_store(import_job *job, sl_error *err);
sl_status open_output_stores(import_job *job, sl_error *err);
void close_output_stores(import_job *job);
sl_status check_free_space(const import_job *job, sl_error *err);

/* job_fingerprint.c. The check compares the fingerprint with that of an interrupted import, if there is
 * one. */
sl_status check_job_fingerprint(import_job *job, sl_error *err);
sl_status save_job_fingerprint(import_job *job, sl_error *err);

/* split_writer.c */
sl_status import_split(import_job *job, const import_output *output, sl_error *err);

/* report.c, which summarizes the committed stores. */
sl_status report_import(const import_job *job, sl_error *err);

#endif
