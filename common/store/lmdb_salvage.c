/* Salvages an LMDB: by walking its B-tree where that is readable, and by scanning for leaf pages
 * elsewhere. */
#include <inttypes.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/store/lmdb.h"
#include "common/store/lmdb_tree.h"
#include "common/store/salvage_scan.h"

enum { IN_TREE = 1, FOLLOWS_GAP = 2, STALE = 4, MAX_REPORTS = 20 };

typedef struct salvage_job {
    const sl_salvage_visitor *visitor;
    sl_path path;
    sl_file *file;
    sl_lmdb_tree tree;
    sl_salvage_candidates candidates;
    uint64_t gap_count;
    bool in_gap;
    sl_buffer value;
} salvage_job;

static sl_status add_candidate(salvage_job *job, const sl_lmdb_entry *entry, uint64_t priority,
                               uint32_t flags, sl_error *err)
{
    return sl_salvage_candidates_add(
        &job->candidates,
        (sl_salvage_candidate){entry->key, priority, entry->value_offset, entry->value.size, flags}, err);
}

static sl_status add_reachable_entry(void *context, const sl_lmdb_entry *entry, sl_error *err)
{
    salvage_job *job = context;
    bool follows_gap = job->in_gap;
    job->in_gap = !entry;
    if (entry)
        return add_candidate(job, entry, UINT64_MAX, IN_TREE | (follows_gap ? FOLLOWS_GAP : 0), err);
    if (follows_gap || ++job->gap_count > MAX_REPORTS)
        return SL_OK;
    return sl_salvage_report(job->visitor, SL_CORRUPT, (sl_corruption){0}, err);
}

/* LMDB stores its free list in leaves too: a transaction id, then a count and that many page numbers. */
static bool is_free_list_entry(const sl_lmdb_entry *entry)
{
    return entry->key.size == sizeof(uint64_t) && !entry->key.data[7] && !entry->key.data[6] &&
           entry->value.size % sizeof(uint64_t) == 0;
}

static sl_status add_orphan_entry(void *context, const sl_lmdb_entry *entry, sl_error *err)
{
    return is_free_list_entry(entry) ? SL_OK : add_candidate(context, entry, entry->leaf, 0, err);
}

/* Where the tree is intact, a key that it lacks was deleted. */
static void mark_stale(salvage_job *job)
{
    bool in_gap = job->in_gap;
    for (size_t i = job->candidates.count; i--;) {
        sl_salvage_candidate *candidate = &job->candidates.items[i];
        if (candidate->flags & IN_TREE)
            in_gap = candidate->flags & FOLLOWS_GAP;
        else if (!in_gap)
            candidate->flags |= STALE;
    }
}

static sl_status collect_candidates(salvage_job *job, sl_error *err)
{
    sl_status status = sl_lmdb_tree_open(job->file, job->path.text, &job->tree, err);
    if (status == SL_OK)
        SL_TRY(sl_lmdb_tree_walk_reachable(&job->tree, add_reachable_entry, job, err));
    else
        SL_TRY(sl_salvage_report(job->visitor, status, (sl_corruption){.loss_unknown = true}, err));
    job->in_gap |= !job->candidates.count;
    bool has_missing_records = job->candidates.count < job->tree.records;
    /* Records are missing and no corrupt page shows where, so they could belong anywhere. */
    bool has_unlocated_gap = has_missing_records && !job->gap_count;
    if (has_missing_records || !job->candidates.count)
        SL_TRY(sl_lmdb_tree_scan_leaves(&job->tree, add_orphan_entry, job, err));
    sl_salvage_candidates_deduplicate(&job->candidates);
    if (!has_unlocated_gap)
        mark_stale(job);
    return SL_OK;
}

static sl_status emit_records(salvage_job *job, sl_error *err)
{
    uint64_t count = 0;
    for (size_t i = 0; i < job->candidates.count; i++) {
        const sl_salvage_candidate *candidate = &job->candidates.items[i];
        if (candidate->flags & STALE)
            continue;
        count++;
        sl_status status =
            sl_read_file_range(job->file, candidate->location, candidate->size, &job->value, err);
        sl_salvaged_record record = {.info.key = candidate->key, .value = sl_buffer_get_bytes(&job->value)};
        SL_TRY(status == SL_OK
                   ? job->visitor->on_record(job->visitor->context, &record, err)
                   : sl_salvage_report(job->visitor, status, (sl_corruption){.lost_count = 1}, err));
    }
    if (count >= job->tree.records)
        return SL_OK;
    sl_error_set(err, "%s: only %" PRIu64 " of its %" PRIu64 " records were found", job->path.text, count,
                 job->tree.records);
    return sl_salvage_report(job->visitor, SL_CORRUPT,
                             (sl_corruption){.lost_count = job->tree.records - count}, err);
}

sl_status sl_lmdb_salvage(const char *directory, const sl_salvage_visitor *visitor, sl_error *err)
{
    salvage_job job = {.visitor = visitor};
    SL_TRY(sl_path_join(&job.path, directory, SL_LMDB_FILE, err));
    sl_status status = sl_file_open(job.path.text, &job.file, err);
    if (status != SL_OK)
        return sl_salvage_report(visitor, status, (sl_corruption){.loss_unknown = true}, err);
    status = collect_candidates(&job, err);
    if (status == SL_OK)
        status = emit_records(&job, err);
    sl_file_close(job.file);
    sl_salvage_candidates_free(&job.candidates);
    sl_buffer_free(&job.value);
    return status;
}
