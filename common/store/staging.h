/* Staging: builds an output directory in a work directory, then commits it. One writer at a time can stage an
 * output. The next one completes an interrupted commit, and clears or resumes whatever else was left. */
#ifndef SL_STORE_STAGING_H
#define SL_STORE_STAGING_H

#include "common/base/path.h"
#include "common/platform/file.h"

typedef enum sl_staging_mode {
    SL_STAGE_NEW,       /* The output must be absent or an empty directory. */
    SL_STAGE_OVERWRITE, /* Or it may be a store or hold splits, whose own files are replaced. */
    SL_STAGE_APPEND,    /* Likewise, but the content is added to them. */
} sl_staging_mode;

typedef struct sl_staging {
    sl_path content; /* Create this directory; it becomes the output. */
    sl_path scratch; /* Available for a temporary file or directory. */
    sl_path plan;    /* To resume later, describe the job in this file, after creating `content`. */
    sl_path output, work;
    sl_staging_mode mode;
    bool committed; /* By the writer of the plan, even if that was an earlier one. */
    sl_file *lock_file;
} sl_staging;

/* Returns SL_EXISTS unless `output` is absent or an empty directory. On failure there is nothing to end. */
sl_status sl_staging_begin(const char *output, sl_staging *staging, sl_error *err);
sl_status sl_staging_commit(sl_staging *staging, sl_error *err);
/* Removes everything uncommitted, unless a commit is pending. */
void sl_staging_end(sl_staging *staging);

/* Like sl_staging_begin(), but keeps the plan and the content that an earlier writer left. */
sl_status sl_staging_resume(const char *output, sl_staging_mode mode, sl_staging *staging, sl_error *err);
/* Discards that plan and content. */
sl_status sl_staging_restart(sl_staging *staging, sl_error *err);
/* Instead of sl_staging_end(): leaves the plan and content for the next writer. */
void sl_staging_suspend(sl_staging *staging);

/* Fails if a store at `path`, which is the output or in it, would overwrite unrelated files. */
sl_status sl_staging_check_target(const char *path, sl_error *err);

/* Whether any direct child of the directory `path` is a store. */
bool sl_contains_stores(const char *path);

#endif
