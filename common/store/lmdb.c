#include "common/store/lmdb.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/store/checksum.h"
#include "common/store/comparators.h"
#include "common/store/lmdb_tree.h"
#include "common/store/salvage_scan.h"

typedef struct leaf {
    uint64_t first_record, page;
} leaf;

typedef struct bare_lmdb {
    sl_path path;
    sl_file *file;
    sl_lmdb_tree tree;
    leaf *leaves;
    size_t leaf_count, leaf_capacity;
    uint64_t records, identity;
} bare_lmdb;

static sl_status index_entry(void *context, const sl_lmdb_entry *entry, sl_error *err)
{
    bare_lmdb *bare = context;
    if (entry->slot == 0) {
        SL_TRY(SL_RESERVE(bare->leaves, bare->leaf_capacity, bare->leaf_count + 1, err));
        bare->leaves[bare->leaf_count++] = (leaf){bare->records, entry->leaf};
    }
    bare->identity += sl_compute_identity_term(bare->records++, entry->key, entry->value.size);
    return SL_OK;
}

static void close_bare(void *database)
{
    bare_lmdb *bare = database;
    sl_file_close(bare->file);
    free(bare->leaves);
    free(bare);
}

static sl_status list_leaves(bare_lmdb *bare, const char *directory, sl_error *err)
{
    SL_TRY(sl_path_join(&bare->path, directory, SL_LMDB_FILE, err));
    SL_TRY(sl_file_open(bare->path.text, &bare->file, err));
    SL_TRY(sl_lmdb_tree_open(bare->file, bare->path.text, &bare->tree, err));
    return sl_lmdb_tree_walk(&bare->tree, index_entry, bare, err);
}

static sl_status open_bare(const char *directory, void **database, uint64_t *records, uint64_t *identity,
                           sl_error *err)
{
    bare_lmdb *bare = calloc(1, sizeof *bare);
    if (!bare)
        return sl_fail_memory(err);
    sl_status status = list_leaves(bare, directory, err);
    if (status != SL_OK) {
        close_bare(bare);
        return status;
    }
    *database = bare;
    *records = bare->records;
    *identity = bare->identity;
    return SL_OK;
}

static sl_status find_entry(const bare_lmdb *bare, uint64_t record, sl_buffer *page, sl_lmdb_entry *entry,
                            sl_error *err)
{
    const leaf *record_leaf =
        &bare->leaves[sl_find_record_range(bare->leaves, bare->leaf_count, sizeof(leaf), record)];
    return sl_lmdb_tree_read_entry(&bare->tree, record_leaf->page,
                                   (uint32_t)(record - record_leaf->first_record), page, entry, err);
}

/* Shrinks `buffer` to `slice`, which points into it. */
static sl_status shrink_to_slice(sl_buffer *buffer, sl_bytes slice, sl_error *err)
{
    memmove(buffer->data, slice.data, slice.size);
    return sl_buffer_resize(buffer, slice.size, err);
}

static sl_status read_bare_key(void *database, uint64_t record, sl_buffer *key, sl_error *err)
{
    sl_lmdb_entry entry;
    SL_TRY(find_entry(database, record, key, &entry, err));
    return shrink_to_slice(key, entry.key, err);
}

static sl_status read_bare_value(void *database, uint64_t record, sl_buffer *value, sl_error *err)
{
    const bare_lmdb *bare = database;
    sl_lmdb_entry entry;
    SL_TRY(find_entry(bare, record, value, &entry, err));
    if (entry.value.data)
        return shrink_to_slice(value, entry.value, err);
    return sl_read_file_range(bare->file, entry.value_offset, entry.value.size, value, err);
}

const sl_store_backend sl_lmdb_backend = {
    .name = "lmdb",
    .marker_file = SL_LMDB_FILE,
    .data_file = SL_LMDB_FILE,
    .create = sl_lmdb_create,
    .put = sl_lmdb_put,
    .seal = sl_lmdb_seal,
    .release = sl_lmdb_release,
    .open_bare = open_bare,
    .read_bare_key = read_bare_key,
    .read_bare_value = read_bare_value,
    .close_bare = close_bare,
    .salvage = sl_lmdb_salvage,
};
