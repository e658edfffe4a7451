/* Writes and parses the metrics table as CSV. */
#ifndef SL_REPORT_CSV_H
#define SL_REPORT_CSV_H

#include "train/report/metrics.h"

/* Appends the rows from `first` on, after the header if that is 0. */
sl_status sl_csv_print(const sl_metrics *metrics, size_t first, sl_buffer *text, sl_error *err);

/* Fills an empty table with the rows up to `last_iteration`, matching columns by name. Accepts what
 * spreadsheets save: a byte order mark, quotes, any line endings, semicolons or tabs, decimal commas, and
 * rows in any order. Sets *lossless if nothing in `text` was dropped. Modifies `text`. */
sl_status sl_csv_parse(char *text, int last_iteration, sl_metrics *metrics, bool *lossless, sl_error *err);

#endif
