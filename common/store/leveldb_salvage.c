/* Salvages a LevelDB from all its tables and logs, ignoring its MANIFEST. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "common/store/leveldb_files.h"
#include "common/store/leveldb_library.h"
#include "common/store/salvage_scan.h"

/* A candidate's `location` is an index into `locations` or, with IN_LOG, an offset in `log_values`. */
enum { DELETED = 1, IN_LOG = 2 };

typedef struct value_location {
    size_t file, value_offset;
    sl_leveldb_block block;
} value_location;

typedef struct salvage_job {
    const char *directory;
    const sl_salvage_visitor *visitor;
    sl_directory_listing files;
    size_t file_index;
    sl_path path;
    sl_file *file;
    sl_salvage_candidates candidates;
    value_location *locations;
    size_t location_count, location_capacity;
    sl_buffer log_values, block;
    const value_location *cached_location;
} salvage_job;

static sl_status open_file(salvage_job *job, size_t file_index, sl_error *err)
{
    if (job->file && job->file_index == file_index)
        return SL_OK;
    sl_file_close(job->file);
    job->file = nullptr;
    job->file_index = file_index;
    SL_TRY(sl_path_join(&job->path, job->directory, job->files.entries[file_index].name, err));
    return sl_file_open(job->path.text, &job->file, err);
}

static sl_status add_candidate(void *context, const sl_leveldb_entry *entry, sl_error *err)
{
    salvage_job *job = context;
    sl_salvage_candidate candidate = {
        .key = entry->key, .priority = entry->sequence, .size = entry->value.size};
    if (entry->is_deletion) {
        candidate.flags = DELETED;
    } else if (entry->block.size) {
        SL_TRY(SL_RESERVE(job->locations, job->location_capacity, job->location_count + 1, err));
        candidate.location = job->location_count++;
        job->locations[candidate.location] =
            (value_location){job->file_index, entry->value_offset, entry->block};
    } else {
        candidate.flags = IN_LOG;
        candidate.location = job->log_values.size;
        SL_TRY(sl_buffer_append(&job->log_values, entry->value.data, entry->value.size, err));
    }
    return sl_salvage_candidates_add(&job->candidates, candidate, err);
}

static sl_status fail_corrupt_block(void *context, uint64_t offset, sl_error *err)
{
    const salvage_job *job = context;
    return sl_fail(err, SL_CORRUPT,
                   "%s: is corrupt or truncated in the block at byte %" PRIu64 "; run 'dbtool repair'",
                   job->path.text, offset);
}

static sl_status report_corruption(void *context, uint64_t offset, sl_error *err)
{
    salvage_job *job = context;
    return sl_salvage_report(job->visitor, fail_corrupt_block(job, offset, err),
                             (sl_corruption){.loss_unknown = true}, err);
}

static bool is_numbered_file(const char *name, const char *extension)
{
    return *name >= '0' && *name <= '9' && sl_ends_with_ignore_case(name, extension);
}

static sl_status scan_file(salvage_job *job, size_t file_index, sl_error *err)
{
    const char *name = job->files.entries[file_index].name;
    bool is_log = is_numbered_file(name, ".log");
    if (!is_log && !is_numbered_file(name, ".sst") && !is_numbered_file(name, ".ldb"))
        return SL_OK;
    sl_status status = open_file(job, file_index, err);
    sl_leveldb_callbacks callbacks = {add_candidate, report_corruption, job};
    if (status == SL_OK)
        status = (is_log ? sl_leveldb_read_log : sl_leveldb_read_table)(job->file, &callbacks, err);
    return sl_salvage_report(job->visitor, status, (sl_corruption){.loss_unknown = true}, err);
}

static sl_status read_value(salvage_job *job, const sl_salvage_candidate *candidate, sl_bytes *value,
                            sl_error *err)
{
    if (candidate->flags & IN_LOG) {
        *value = (sl_bytes){job->log_values.data + candidate->location, candidate->size};
        return SL_OK;
    }
    const value_location *location = &job->locations[candidate->location];
    if (!job->cached_location || job->cached_location->file != location->file ||
        job->cached_location->block.offset != location->block.offset) {
        SL_TRY(open_file(job, location->file, err));
        SL_TRY(sl_leveldb_read_block(job->file, location->block, &job->block, err));
        job->cached_location = location;
    }
    if (location->value_offset + candidate->size > job->block.size)
        return sl_fail(err, SL_IO, "%s: changed while it was read; stop the program that writes it",
                       job->directory);
    *value = (sl_bytes){job->block.data + location->value_offset, candidate->size};
    return SL_OK;
}

/* Only the library can tell that a whole table is missing. */
static sl_status check_metadata(const salvage_job *job, sl_error *err)
{
    sl_leveldb *database;
    sl_status status = sl_leveldb_open(job->directory, &database, err);
    if (status == SL_OK)
        sl_leveldb_close(database);
    return sl_salvage_report(job->visitor, status, (sl_corruption){.loss_unknown = true}, err);
}

static sl_status salvage_records(salvage_job *job, sl_error *err)
{
    SL_TRY(check_metadata(job, err));
    for (size_t i = 0; i < job->files.count; i++)
        SL_TRY(scan_file(job, i, err));
    sl_salvage_candidates_deduplicate(&job->candidates);
    for (size_t i = 0; i < job->candidates.count; i++) {
        const sl_salvage_candidate *candidate = &job->candidates.items[i];
        if (candidate->flags & DELETED)
            continue;
        sl_salvaged_record record = {.info.key = candidate->key, .verified = true};
        SL_TRY(read_value(job, candidate, &record.value, err));
        SL_TRY(job->visitor->on_record(job->visitor->context, &record, err));
    }
    return SL_OK;
}

sl_status sl_leveldb_salvage(const char *directory, const sl_salvage_visitor *visitor, sl_error *err)
{
    salvage_job job = {.directory = directory, .visitor = visitor};
    sl_status status = sl_list_directory(directory, &job.files, err);
    if (status != SL_OK)
        return sl_salvage_report(visitor, status, (sl_corruption){.loss_unknown = true}, err);
    status = salvage_records(&job, err);
    sl_file_close(job.file);
    sl_directory_listing_free(&job.files);
    sl_salvage_candidates_free(&job.candidates);
    free(job.locations);
    sl_buffer_free(&job.log_values);
    sl_buffer_free(&job.block);
    return status;
}

static sl_status ignore_entry(void *, const sl_leveldb_entry *, sl_error *)
{
    return SL_OK;
}

sl_status sl_leveldb_check_logs(const char *directory, sl_error *err)
{
    salvage_job job = {.directory = directory};
    SL_TRY(sl_list_directory(directory, &job.files, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < job.files.count && status == SL_OK; i++)
        if (is_numbered_file(job.files.entries[i].name, ".log") &&
            (status = open_file(&job, i, err)) == SL_OK)
            status = sl_leveldb_read_log(
                job.file, &(sl_leveldb_callbacks){ignore_entry, fail_corrupt_block, &job}, err);
    sl_file_close(job.file);
    sl_directory_listing_free(&job.files);
    return status;
}
