/* Crash-safe commit of staged content, in steps that the next writer can complete after a kill. For
 * staging.c.
 *
 * An absent output needs one rename. Otherwise the files to be replaced are listed, the content is renamed
 * "ready", those files are moved to a backup directory, the content is renamed "entering", and its files are
 * moved into the output, each manifest after its shards. Only then is anything deleted. */
#ifndef SL_STORE_COMMIT_H
#define SL_STORE_COMMIT_H

#include "common/store/staging.h"

sl_status sl_commit_staged(const sl_staging *staging, sl_error *err);

bool sl_commit_is_pending(const char *work_directory);
/* Does nothing unless a commit is pending. */
sl_status sl_commit_complete(const sl_staging *staging, sl_error *err);

#endif
