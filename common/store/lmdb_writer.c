#include <lmdb.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/platform/thread.h"
#include "common/store/checksum.h"
#include "common/store/lmdb.h"
#include "common/store/lmdb_tree.h"

#if MDB_VERSION_MAJOR != 0 || MDB_VERSION_MINOR != 9
#error "Build with LMDB 0.9: Caffe cannot read the files of other versions."
#endif

enum {
    TRANSACTION_PAGES = 512, /* A transaction is buffered in memory; this many pages stay in the cache. */
    FREE_LIST_PAGES = 4,     /* An upper bound on a commit's free list pages. */
    NODE_OVERHEAD = 32,      /* An upper bound on a leaf's bytes per record, excluding the key and value. */
    WINDOW_BYTES = 128 << 10,
};

typedef struct lmdb_writer {
    sl_path path;
    sl_file *file; /* Our own handle on the file that liblmdb writes. */
    uint64_t flushed_bytes;
    MDB_env *env;
    MDB_txn *transaction;
    MDB_dbi database;
    MDB_stat tree; /* Including the open transaction. */
    uint64_t max_pages, map_pages;
    uint64_t other_pages; /* In the file but not in the tree, as of the last commit. */
    bool committed;
} lmdb_writer;

static sl_status check_mdb_result(const lmdb_writer *writer, int code, sl_error *err)
{
    /* liblmdb reports a short write on a full disk as a plain I/O error. */
    return code ? sl_fail(err, SL_IO,
                          "%s: cannot write: %s; if the disk is full, free some space or use another",
                          writer->path.text, mdb_strerror(code))
                : SL_OK;
}

static uint64_t count_tree_pages(const MDB_stat *tree)
{
    return tree->ms_branch_pages + tree->ms_leaf_pages + tree->ms_overflow_pages;
}

static sl_status update_page_counts(lmdb_writer *writer, sl_error *err)
{
    MDB_envinfo info;
    SL_TRY(check_mdb_result(writer, mdb_env_info(writer->env, &info), err));
    SL_TRY(check_mdb_result(writer, mdb_env_stat(writer->env, &writer->tree), err));
    writer->other_pages = info.me_last_pgno + 1 - count_tree_pages(&writer->tree);
    return SL_OK;
}

static sl_status open_environment(lmdb_writer *writer, const char *directory, uint64_t max_size,
                                  sl_error *err)
{
    SL_TRY(sl_path_join(&writer->path, directory, SL_LMDB_FILE, err));
    SL_TRY(check_mdb_result(writer, mdb_env_create(&writer->env), err));
    SL_TRY(check_mdb_result(writer, mdb_env_set_mapsize(writer->env, 1),
                            err)); /* liblmdb rounds up to its headers. */
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC;
    sl_path native;
    SL_TRY(sl_get_native_path(writer->path.text, native.text, sizeof native.text, err));
    SL_TRY(check_mdb_result(writer, mdb_env_open(writer->env, native.text, flags, 0666), err));
    SL_TRY(update_page_counts(writer, err));
    writer->max_pages = max_size / writer->tree.ms_psize;
    return sl_file_open_read_write(writer->path.text, &writer->file, err);
}

sl_status sl_lmdb_create(const char *directory, uint64_t max_size, void **handle, sl_error *err)
{
    lmdb_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return sl_fail_memory(err);
    sl_status status = open_environment(writer, directory, max_size, err);
    if (status == SL_OK)
        *handle = writer;
    else
        sl_lmdb_release(writer);
    return status;
}

static sl_status commit_transaction(lmdb_writer *writer, sl_error *err)
{
    MDB_txn *transaction = writer->transaction;
    if (!transaction)
        return SL_OK;
    writer->transaction = nullptr;
    writer->committed = true;
    SL_TRY(check_mdb_result(writer, mdb_txn_commit(transaction), err));
    SL_TRY(update_page_counts(writer, err));
    /* The disk is the bottleneck, so writeback of each transaction overlaps with filling the next. */
    uint64_t bytes = (writer->other_pages + count_tree_pages(&writer->tree)) * writer->tree.ms_psize;
    sl_file_start_sync(writer->file, writer->flushed_bytes, bytes - writer->flushed_bytes);
    writer->flushed_bytes = bytes;
    return SL_OK;
}

/* The map grows with each transaction, since on Windows its size is the file's length. It never exceeds
 * `max_pages`, so liblmdb itself enforces the limit. */
static sl_status begin_transaction(lmdb_writer *writer, uint64_t pages, sl_error *err)
{
    writer->map_pages = SL_MIN(pages + TRANSACTION_PAGES, writer->max_pages);
    SL_TRY(check_mdb_result(
        writer, mdb_env_set_mapsize(writer->env, writer->map_pages * writer->tree.ms_psize), err));
    SL_TRY(check_mdb_result(writer, mdb_txn_begin(writer->env, nullptr, 0, &writer->transaction), err));
    return check_mdb_result(writer, mdb_dbi_open(writer->transaction, nullptr, 0, &writer->database), err);
}

/* An upper bound on the file's page count once this record is added and committed. */
static uint64_t estimate_page_count(const lmdb_writer *writer, sl_bytes key, sl_bytes value)
{
    uint64_t page_size = writer->tree.ms_psize, depth = writer->tree.ms_depth;
    bool fits_leaf = key.size + value.size + NODE_OVERHEAD <= page_size / 2;
    uint64_t overflow_pages = fits_leaf ? 0 : SL_DIV_UP(value.size + SL_LMDB_PAGE_HEADER, page_size);
    uint64_t split_pages = depth + 1;
    uint64_t copied_pages = writer->committed ? depth + FREE_LIST_PAGES : 0;
    return writer->other_pages + count_tree_pages(&writer->tree) + overflow_pages + split_pages +
           copied_pages;
}

sl_status sl_lmdb_put(void *handle, sl_bytes key, sl_bytes value, sl_error *err)
{
    lmdb_writer *writer = handle;
    if (estimate_page_count(writer, key, value) > writer->map_pages) {
        SL_TRY(commit_transaction(writer, err));
        uint64_t pages = estimate_page_count(writer, key, value);
        if (pages > writer->max_pages)
            return SL_END;
        SL_TRY(begin_transaction(writer, pages, err));
    }
    MDB_val mdb_key = {key.size, (void *)key.data}, mdb_value = {value.size, (void *)value.data};
    SL_TRY(check_mdb_result(
        writer, mdb_put(writer->transaction, writer->database, &mdb_key, &mdb_value, MDB_APPEND), err));
    return check_mdb_result(writer, mdb_stat(writer->transaction, writer->database, &writer->tree), err);
}

typedef struct read_back_state {
    sl_file *file;
    sl_offset_visitor *visit;
    void *context;
    uint64_t file_size, window_start;
    sl_buffer window;
} read_back_state;

/* Overflow values are stored nearly in order, so one read-ahead window serves many. */
static sl_status read_value(read_back_state *state, uint64_t offset, sl_bytes *value, sl_error *err)
{
    if (offset < state->window_start || offset + value->size > state->window_start + state->window.size) {
        size_t size =
            value->size > WINDOW_BYTES / 8 ? value->size : SL_MIN(WINDOW_BYTES, state->file_size - offset);
        state->window_start = offset;
        SL_TRY(sl_read_file_range(state->file, offset, size, &state->window, err));
    }
    value->data = state->window.data + (offset - state->window_start);
    return SL_OK;
}

static sl_status report_entry_offset(void *context, const sl_lmdb_entry *entry, sl_error *err)
{
    read_back_state *state = context;
    sl_bytes value = entry->value;
    if (!value.data)
        SL_TRY(read_value(state, entry->value_offset, &value, err));
    return state->visit(state->context, value, (uint32_t)entry->value_offset, err);
}

typedef struct flush_job {
    sl_file *file;
    sl_shard_digest *digest;
    sl_status status;
    sl_error err;
} flush_job;

static void hash_and_sync_file(void *context)
{
    flush_job *job = context;
    job->status = sl_checksum_file(job->file, nullptr, &job->digest->bytes, &job->digest->hash, &job->err);
    if (job->status == SL_OK)
        job->status = sl_file_sync(job->file, &job->err);
}

/* One thread reads the records back while another hashes and syncs the file. */
static sl_status seal_file(read_back_state *state, const char *path, sl_shard_digest *digest, sl_error *err)
{
    sl_lmdb_tree tree;
    SL_TRY(sl_lmdb_tree_open(state->file, path, &tree, err));
    SL_TRY(sl_lmdb_tree_trim(&tree, err));
    state->file_size = tree.file_size;
    flush_job job = {.file = state->file, .digest = digest};
    sl_thread *thread;
    SL_TRY(sl_thread_start(hash_and_sync_file, &job, &thread, err));
    sl_status status = sl_lmdb_tree_walk(&tree, report_entry_offset, state, err);
    sl_thread_join(thread);
    if (job.status == SL_OK)
        return status;
    *err = job.err;
    return job.status;
}

sl_status sl_lmdb_seal(void *handle, sl_offset_visitor *visit, void *context, sl_shard_digest *digest,
                       sl_error *err)
{
    lmdb_writer *writer = handle;
    SL_TRY(commit_transaction(writer, err));
    mdb_env_close(writer->env);
    writer->env = nullptr;

    read_back_state state = {.file = writer->file, .visit = visit, .context = context};
    sl_status status = seal_file(&state, writer->path.text, digest, err);
    sl_buffer_free(&state.window);
    return status;
}

void sl_lmdb_release(void *handle)
{
    lmdb_writer *writer = handle;
    if (writer->transaction)
        mdb_txn_abort(writer->transaction);
    if (writer->env)
        mdb_env_close(writer->env);
    sl_file_close(writer->file);
    free(writer);
}
