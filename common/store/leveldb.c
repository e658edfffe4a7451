#include "common/store/leveldb.h"

#include <stdlib.h>

#include "common/base/path.h"
#include "common/store/checksum.h"
#include "common/store/leveldb_library.h"
#include "common/store/salvage_scan.h"

/* Every LevelDB reads ".sst"; those in old Windows ports of Caffe read nothing else. */
#define TABLE_FILE "000002.sst"

enum {
    BLOCK_BYTES = 16 << 10,
    TAG_BYTES = 8,
    RESTART_BYTES = 4,
    BLOCK_TRAILER_BYTES = 4 + 5, /* The number of restarts; the block's type and checksum. */
    MAX_INDEX_ENTRY_BYTES = 28,  /* Excluding the key. */
    MAX_METADATA_BYTES = 2048,   /* The table's footer, and the database's metadata files. */
};

/* Predicts offsets in LevelDB's table format. The writer checks it against the library at each block. */
typedef struct table_layout {
    uint64_t length; /* Of the finished blocks, and the entries since. */
    uint64_t block_start, block_records;
    uint64_t index_bytes; /* An upper bound. */
} table_layout;

static uint64_t compute_varint_size(uint64_t value)
{
    return value < 128 ? 1 : 1 + compute_varint_size(value >> 7);
}

static uint64_t compute_flushed_length(const table_layout *table)
{
    return table->length +
           (table->block_records ? table->block_records * RESTART_BYTES + BLOCK_TRAILER_BYTES : 0);
}

/* Returns the offset of the value. */
static uint64_t advance_layout(table_layout *table, sl_bytes key, sl_bytes value)
{
    uint64_t key_bytes = key.size + TAG_BYTES;
    uint64_t position =
        table->length + 1 + compute_varint_size(key_bytes) + compute_varint_size(value.size) + key_bytes;
    table->length = position + value.size;
    table->block_records++;
    if (table->length - table->block_start >= BLOCK_BYTES) {
        table->length = table->block_start = compute_flushed_length(table);
        table->block_records = 0;
        table->index_bytes += key.size + MAX_INDEX_ENTRY_BYTES;
    }
    return position;
}

typedef struct leveldb_writer {
    sl_path directory, path;
    sl_file *file;
    sl_leveldb_table *table;
    table_layout layout;
    uint64_t max_size;
} leveldb_writer;

static void release_writer(void *handle)
{
    leveldb_writer *writer = handle;
    sl_leveldb_table_free(writer->table);
    sl_file_close(writer->file);
    free(writer);
}

static sl_status start_table(leveldb_writer *writer, const char *directory, sl_error *err)
{
    SL_TRY(sl_path_format(&writer->directory, err, "%s", directory));
    SL_TRY(sl_path_join(&writer->path, directory, TABLE_FILE, err));
    SL_TRY(sl_file_open_read_write(writer->path.text, &writer->file, err));
    return sl_leveldb_table_start(writer->file, &writer->table, err);
}

static sl_status create_writer(const char *directory, uint64_t max_size, void **handle, sl_error *err)
{
    leveldb_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return sl_fail_memory(err);
    writer->max_size = max_size;
    sl_status status = start_table(writer, directory, err);
    if (status == SL_OK)
        *handle = writer;
    else
        release_writer(writer);
    return status;
}

static sl_status flush_block(leveldb_writer *writer, sl_error *err)
{
    uint64_t length;
    SL_TRY(sl_leveldb_table_end_block(writer->table, &length, err));
    if (length == compute_flushed_length(&writer->layout))
        return SL_OK;
    return sl_fail(err, SL_UNSUPPORTED,
                   "%s: this LevelDB library writes an unknown table format; use --backend lmdb",
                   writer->path.text);
}

static sl_status put_record(void *handle, sl_bytes key, sl_bytes value, sl_error *err)
{
    leveldb_writer *writer = handle;
    table_layout next = writer->layout;
    advance_layout(&next, key, value);
    if (compute_flushed_length(&next) + next.index_bytes + key.size + MAX_METADATA_BYTES > writer->max_size)
        return SL_END;
    writer->layout = next;
    SL_TRY(sl_leveldb_table_add(writer->table, key, value, err));
    return next.block_records ? SL_OK : flush_block(writer, err);
}

typedef struct read_back_state {
    table_layout layout;
    sl_offset_visitor *visit;
    void *context;
} read_back_state;

static sl_status report_record_offset(void *context, sl_bytes key, sl_bytes value, sl_error *err)
{
    read_back_state *state = context;
    return state->visit(state->context, value, (uint32_t)advance_layout(&state->layout, key, value), err);
}

static sl_status seal_shard(void *handle, sl_offset_visitor *visit, void *context, sl_shard_digest *digest,
                            sl_error *err)
{
    leveldb_writer *writer = handle;
    SL_TRY(flush_block(writer, err));
    SL_TRY(sl_leveldb_table_finish(writer->table, err));
    SL_TRY(sl_file_sync(writer->file, err));
    SL_TRY(sl_checksum_file(writer->file, nullptr, &digest->bytes, &digest->hash, err));
    SL_TRY(sl_leveldb_write_metadata(writer->directory.text, err));
    sl_leveldb *database;
    SL_TRY(sl_leveldb_open(writer->directory.text, &database, err));
    sl_status status = sl_leveldb_scan(database, report_record_offset,
                                       &(read_back_state){.visit = visit, .context = context}, err);
    sl_leveldb_close(database);
    return status;
}

/* Caffe rewrites the metadata files whenever it opens the database, so they cannot be checksummed, only
 * validated. */
static sl_status check_metadata(const char *directory, sl_error *err)
{
    sl_leveldb *database;
    SL_TRY(sl_leveldb_open(directory, &database, err));
    int tables;
    sl_status status = sl_leveldb_count_tables(database, &tables, err);
    sl_leveldb_close(database);
    if (status == SL_OK && tables != 1)
        return sl_fail(err, SL_CORRUPT,
                       "%s: another program has added or removed records; restore it from a copy", directory);
    return status;
}

/* LevelDB looks up records only by key, so reading by index needs all the keys in memory. */
typedef struct bare_leveldb {
    sl_leveldb *database;
    sl_buffer keys;
    size_t *key_ends, count, capacity;
    uint64_t identity;
} bare_leveldb;

static sl_status append_key(void *context, sl_bytes key, sl_bytes value, sl_error *err)
{
    bare_leveldb *bare = context;
    SL_TRY(SL_RESERVE(bare->key_ends, bare->capacity, bare->count + 1, err));
    SL_TRY(sl_buffer_append(&bare->keys, key.data, key.size, err));
    bare->identity += sl_compute_identity_term(bare->count, key, value.size);
    bare->key_ends[bare->count++] = bare->keys.size;
    return SL_OK;
}

static void close_bare(void *database)
{
    bare_leveldb *bare = database;
    sl_leveldb_close(bare->database);
    sl_buffer_free(&bare->keys);
    free(bare->key_ends);
    free(bare);
}

static sl_status open_bare(const char *directory, void **database, uint64_t *records, uint64_t *identity,
                           sl_error *err)
{
    bare_leveldb *bare = calloc(1, sizeof *bare);
    if (!bare)
        return sl_fail_memory(err);
    sl_status status = sl_leveldb_open(directory, &bare->database, err);
    if (status == SL_OK)
        status = sl_leveldb_scan(bare->database, append_key, bare, err);
    if (status != SL_OK) {
        close_bare(bare);
        return status;
    }
    *database = bare;
    *records = bare->count;
    *identity = bare->identity;
    return SL_OK;
}

static sl_bytes get_key(const bare_leveldb *bare, uint64_t record)
{
    size_t start = record ? bare->key_ends[record - 1] : 0;
    return (sl_bytes){bare->keys.data + start, bare->key_ends[record] - start};
}

static sl_status read_bare_key(void *database, uint64_t record, sl_buffer *key, sl_error *err)
{
    sl_bytes stored_key = get_key(database, record);
    key->size = 0;
    return sl_buffer_append(key, stored_key.data, stored_key.size, err);
}

static sl_status read_bare_value(void *database, uint64_t record, sl_buffer *value, sl_error *err)
{
    const bare_leveldb *bare = database;
    return sl_leveldb_get(bare->database, get_key(bare, record), value, err);
}

const sl_store_backend sl_leveldb_backend = {
    .name = "leveldb",
    .marker_file = "CURRENT",
    .data_file = TABLE_FILE,
    .create = create_writer,
    .put = put_record,
    .seal = seal_shard,
    .release = release_writer,
    .check_other_files = check_metadata,
    .open_bare = open_bare,
    .read_bare_key = read_bare_key,
    .read_bare_value = read_bare_value,
    .close_bare = close_bare,
    .check_bare = sl_leveldb_check_logs,
    .salvage = sl_leveldb_salvage,
};
