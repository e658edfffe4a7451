/* Report file names, and their numbered variants. */
#ifndef SL_REPORT_FILE_NAMES_H
#define SL_REPORT_FILE_NAMES_H

#include "common/base/path.h"
#include "common/platform/file.h"

#define SL_CSV_NAME "metrics.csv"
#define SL_PAGE_NAME "report.html"
#define SL_REPORT_DIRECTORY_SUFFIX "_report" /* Appended to the snapshot prefix. */

/* With "old" and 1, metrics.csv becomes metrics-old-1.csv. `base_path` must not point into *path. */
sl_status sl_report_format_numbered_path(const char *base_path, const char *tag, int number, sl_path *path,
                                         sl_error *err);
/* A number that neither file has in `directory`. It follows one that is in use, or is 1. */
int sl_report_find_unused_number(const char *directory, const char *tag);

static inline bool sl_file_stamp_equals(sl_file_stamp a, sl_file_stamp b)
{
    return a.size == b.size && a.modified_time == b.modified_time;
}

#endif
