#include "common/store/staging.h"

#include <string.h>

#include "common/base/files.h"
#include "common/store/commit.h"
#include "common/store/store_files.h"

#define WORK_NAME ".partial"
#define LOCK_NAME "shardline.lock"

/* Stops a visit at any entry but the one that `context` names. */
static sl_status reject_other_entries(void *context, sl_directory_entry entry, sl_error *)
{
    return strcmp(entry.name, context) == 0 ? SL_OK : SL_EXISTS;
}

static bool is_absent_or_empty(const char *path, const char *ignored_name)
{
    sl_error ignored;
    if (sl_file_get_kind(path) == SL_ABSENT)
        return !sl_is_link(path);
    return sl_directory_visit(path, reject_other_entries, (void *)ignored_name, &ignored) == SL_OK;
}

static sl_status fail_exists(const char *path, sl_error *err)
{
    return sl_fail(err, SL_EXISTS, "%s: already exists; remove it or choose another name", path);
}

static sl_status fail_not_a_store(const char *path, sl_error *err)
{
    return sl_fail(
        err, SL_EXISTS,
        "%s: already exists and is not a store, and dbtool changes only what it made; remove it or "
        "choose another name",
        path);
}

static sl_status stop_at_store(void *context, sl_directory_entry entry, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, context, entry.name, err));
    return entry.kind == SL_DIRECTORY && sl_is_store(path.text) ? SL_END : SL_OK;
}

static sl_status stop_at_store_file(void *, sl_directory_entry entry, sl_error *)
{
    return sl_is_store_file(entry.name) ? SL_END : SL_OK;
}

bool sl_contains_stores(const char *path)
{
    sl_error ignored;
    return sl_directory_visit(path, stop_at_store, (void *)path, &ignored) == SL_END;
}

sl_status sl_staging_check_target(const char *path, sl_error *err)
{
    if (is_absent_or_empty(path, WORK_NAME) || sl_is_store(path))
        return SL_OK;
    bool can_add_store =
        sl_contains_stores(path) && sl_directory_visit(path, stop_at_store_file, nullptr, err) == SL_OK;
    return can_add_store ? SL_OK : fail_not_a_store(path, err);
}

static sl_status check_output(const sl_staging *staging, sl_error *err)
{
    const char *output = staging->output.text;
    if (is_absent_or_empty(output, WORK_NAME))
        return SL_OK;
    if (staging->mode == SL_STAGE_NEW)
        return fail_exists(output, err);
    return sl_is_store(output) || sl_contains_stores(output) ? SL_OK : fail_not_a_store(output, err);
}

/* An existing output may be a mount point, so the work directory goes inside it. */
static sl_status choose_work_directory(const char *output, sl_staging *staging, sl_error *err)
{
    if (!*output)
        return sl_fail(err, SL_USAGE, "the name of the output is empty");
    SL_TRY(sl_path_format(&staging->output, err, "%s", output));
    sl_path_trim_slashes(&staging->output);
    output = staging->output.text;
    SL_TRY(sl_path_format(&staging->work, err, "%s" WORK_NAME, output));
    if (sl_file_get_kind(output) == SL_DIRECTORY && !sl_directory_contains(staging->work.text, LOCK_NAME))
        SL_TRY(sl_path_format(&staging->work, err, "%s/" WORK_NAME, output));
    SL_TRY(sl_path_join(&staging->content, staging->work.text, "store", err));
    SL_TRY(sl_path_join(&staging->plan, staging->work.text, "plan", err));
    return sl_path_join(&staging->scratch, staging->work.text, "scratch", err);
}

static sl_status fail_busy(const char *output, sl_error *err)
{
    return sl_fail(err, SL_EXISTS, "%s: another import is writing it; wait, or choose another name", output);
}

/* The lock file also marks the directory as ours to delete. */
static sl_status lock_work_directory(sl_staging *staging, sl_error *err)
{
    const char *work = staging->work.text;
    sl_path lock_path;
    SL_TRY(sl_path_join(&lock_path, work, LOCK_NAME, err));
    if (sl_file_get_kind(lock_path.text) == SL_ABSENT) {
        SL_TRY(check_output(staging, err));
        if (!is_absent_or_empty(work, LOCK_NAME))
            return fail_exists(work, err);
    }
    SL_TRY(sl_make_directories(work, err));
    SL_TRY(sl_file_open_read_write(lock_path.text, &staging->lock_file, err));
    uint64_t stale_marker_size;
    if (sl_file_try_lock(staging->lock_file) &&
        sl_file_get_size(staging->lock_file, &stale_marker_size, err) == SL_OK && !stale_marker_size)
        return SL_OK;
    sl_file_close(staging->lock_file);
    return fail_busy(staging->output.text, err);
}

/* A writer that is running, or that was interrupted during its commit, must be left to finish. */
static sl_status check_no_writer(const char *directory, sl_error *err)
{
    sl_path work, lock_path;
    SL_TRY(sl_path_join(&work, directory, WORK_NAME, err));
    SL_TRY(sl_path_join(&lock_path, work.text, LOCK_NAME, err));
    sl_file *file;
    if (sl_file_open(lock_path.text, &file, err) != SL_OK)
        return SL_OK;
    bool is_unlocked = sl_file_try_lock(file);
    sl_file_close(file);
    if (is_unlocked && sl_commit_is_pending(work.text))
        return sl_fail(err, SL_EXISTS, "%s: an import was stopped as it finished; run it again first",
                       directory);
    return is_unlocked ? SL_OK : fail_busy(directory, err);
}

static sl_status check_child(void *context, sl_directory_entry entry, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, context, entry.name, err));
    return entry.kind == SL_DIRECTORY ? check_no_writer(path.text, err) : SL_OK;
}

/* A split can be written through its own path or its parent's. Each writer checks after taking its own lock,
 * so at least one of two sees the other. */
static sl_status check_parent_and_children(const sl_staging *staging, sl_error *err)
{
    const char *output = staging->output.text;
    if (sl_file_get_kind(output) != SL_DIRECTORY)
        return SL_OK;
    sl_path absolute, parent;
    SL_TRY(sl_get_absolute_path(output, absolute.text, sizeof absolute.text, err));
    SL_TRY(sl_path_get_parent(&parent, absolute.text, err));
    if (strcmp(parent.text, absolute.text) != 0)
        SL_TRY(check_no_writer(parent.text, err));
    return sl_directory_visit(output, check_child, (void *)output, err);
}

/* The plan is removed first, since a plan without content means that the content was committed. */
static sl_status clear_work_directory(const sl_staging *staging, bool with_scratch, sl_error *err)
{
    SL_TRY(sl_remove(staging->plan.text, err));
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(staging->work.text, &listing, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        sl_path path;
        status = sl_path_join(&path, staging->work.text, listing.entries[i].name, err);
        if (status == SL_OK && strcmp(listing.entries[i].name, LOCK_NAME) != 0 &&
            (with_scratch || strcmp(path.text, staging->scratch.text) != 0))
            status = sl_remove_tree(path.text, err);
    }
    sl_directory_listing_free(&listing);
    return status;
}

sl_status sl_staging_restart(sl_staging *staging, sl_error *err)
{
    staging->committed = false;
    SL_TRY(clear_work_directory(staging, false, err));
    return check_output(staging, err);
}

static sl_status recover_previous_state(sl_staging *staging, sl_error *err)
{
    SL_TRY(check_parent_and_children(staging, err));
    SL_TRY(sl_commit_complete(staging, err));
    SL_TRY(sl_remove_tree(staging->scratch.text, err));
    if (sl_file_get_kind(staging->plan.text) == SL_ABSENT)
        return sl_staging_restart(staging, err);
    staging->committed = sl_file_get_kind(staging->content.text) == SL_ABSENT;
    if (staging->committed && is_absent_or_empty(staging->output.text, WORK_NAME))
        return sl_staging_restart(staging, err);
    return staging->committed ? SL_OK : check_output(staging, err);
}

sl_status sl_staging_resume(const char *output, sl_staging_mode mode, sl_staging *staging, sl_error *err)
{
    staging->mode = mode;
    SL_TRY(choose_work_directory(output, staging, err));
    SL_TRY(lock_work_directory(staging, err));
    sl_status status = recover_previous_state(staging, err);
    if (status != SL_OK && sl_file_get_kind(staging->plan.text) == SL_FILE)
        sl_staging_suspend(staging);
    else if (status != SL_OK)
        sl_staging_end(staging);
    return status;
}

sl_status sl_staging_begin(const char *output, sl_staging *staging, sl_error *err)
{
    SL_TRY(sl_staging_resume(output, SL_STAGE_NEW, staging, err));
    sl_status status = sl_staging_restart(staging, err);
    if (status != SL_OK)
        sl_staging_end(staging);
    return status;
}

sl_status sl_staging_commit(sl_staging *staging, sl_error *err)
{
    SL_TRY(check_output(staging, err));
    SL_TRY(sl_commit_staged(staging, err));
    staging->committed = true;
    return SL_OK;
}

void sl_staging_suspend(sl_staging *staging)
{
    sl_error ignored;
    (void)sl_remove_tree(staging->scratch.text, &ignored);
    sl_file_close(staging->lock_file);
}

void sl_staging_end(sl_staging *staging)
{
    sl_error ignored;
    sl_path lock_path;
    bool removed = !sl_commit_is_pending(staging->work.text) &&
                   clear_work_directory(staging, true, &ignored) == SL_OK &&
                   sl_path_join(&lock_path, staging->work.text, LOCK_NAME, &ignored) == SL_OK &&
                   sl_remove(lock_path.text, &ignored) == SL_OK;
    /* Another writer may have opened the file before it was unlinked; the nonzero length tells it that its
     * lock is stale. */
    if (removed)
        (void)sl_file_truncate(staging->lock_file, 1, &ignored);
    sl_file_close(staging->lock_file);
    if (removed)
        (void)sl_remove(staging->work.text, &ignored);
}
