/* Periodically writes a run's metrics.csv and report.html. Nothing here can fail a run: a failed write logs
 * one warning, and is retried later. */
#ifndef SL_REPORT_FILES_H
#define SL_REPORT_FILES_H

#include "common/base/path.h"
#include "common/platform/file.h"
#include "train/report/page.h"

typedef struct sl_report_file {
    sl_path path;
    double last_write_time, write_seconds; /* When the last attempt ended, and its duration in seconds. */
    bool failing, has_new_results;
    bool needs_backup; /* The file at `path` belongs to an earlier run. */
} sl_report_file;

/* A zeroed struct is safe to close. */
typedef struct sl_report_files {
    sl_report_file csv, page;
    sl_path directory, lock_path;
    sl_file *lock;
    /* File name suffixes, once chosen: for backups of the earlier run's files, and for our fallback files. */
    int old_number, new_number;
    size_t rows_written;
    sl_file_stamp stamp; /* Of the CSV file after our last write. */
} sl_report_files;

/* The files go in `out` unless that is NULL or another run is writing there, and then in PREFIX_report. If
 * `snapshot` is not NULL, the run's empty table is filled with the rows up to it. */
sl_status sl_report_files_open(sl_report_files *files, sl_run *run, const char *out, const char *prefix,
                               const char *snapshot, sl_error *err);
void sl_report_files_close(sl_report_files *files);

typedef enum sl_report_trigger {
    SL_AFTER_STEP,     /* Writes every few seconds... */
    SL_AFTER_RESULTS,  /* ...or as soon as the time budget allows. */
    SL_AFTER_SNAPSHOT, /* Writes the rows now, so that resuming leaves no gap. */
    SL_AT_END,         /* Writes everything, under fallback names if necessary. */
} sl_report_trigger;

void sl_report_files_update(sl_report_files *files, sl_run *run, sl_report_trigger trigger);

#endif
