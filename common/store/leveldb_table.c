/* Reads a LevelDB table (SSTable): by its index block, or else by scanning for block checksums. */
#include <snappy-c.h>

#include "common/base/byte_reader.h"
#include "common/base/files.h"
#include "common/store/leveldb_coding.h"
#include "common/store/leveldb_files.h"

enum { TRAILER_BYTES = 5, FOOTER_BYTES = 48, TAG_BYTES = 8, SNAPPY = 1, SEARCH_BYTES = 8 << 10 };

static bool read_block_handle(sl_bytes *input, uint64_t file_size, sl_leveldb_block *block)
{
    return sl_bytes_read_varint(input, &block->offset) && sl_bytes_read_varint(input, &block->size) &&
           block->size < file_size && block->offset < file_size - block->size;
}

static sl_status fail_corrupt_block(sl_error *err)
{
    return sl_fail(err, SL_CORRUPT, "a block is corrupt");
}

static sl_status uncompress_block(sl_buffer *content, sl_error *err)
{
    const char *compressed = (const char *)content->data;
    size_t size;
    if (snappy_validate_compressed_buffer(compressed, content->size) != SNAPPY_OK ||
        snappy_uncompressed_length(compressed, content->size, &size) != SNAPPY_OK)
        return fail_corrupt_block(err);
    sl_buffer uncompressed = {0};
    SL_TRY(sl_buffer_resize(&uncompressed, size, err));
    bool succeeded =
        snappy_uncompress(compressed, content->size, (char *)uncompressed.data, &size) == SNAPPY_OK;
    sl_buffer_free(content);
    *content = uncompressed;
    return succeeded ? SL_OK : fail_corrupt_block(err);
}

sl_status sl_leveldb_read_block(sl_file *file, sl_leveldb_block block, sl_buffer *content, sl_error *err)
{
    SL_TRY(sl_read_file_range(file, block.offset, block.size + TRAILER_BYTES, content, err));
    const uint8_t *type = content->data + block.size;
    if (*type > SNAPPY || !sl_crc_matches(sl_crc_extend(UINT32_MAX, content->data, block.size + 1), type + 1))
        return fail_corrupt_block(err);
    content->size = block.size;
    return *type == SNAPPY ? uncompress_block(content, err) : SL_OK;
}

/* Iterates over a block, whose keys are prefix-compressed. */
typedef struct block_cursor {
    sl_buffer content, key;
    sl_bytes unread, value;
    uint64_t key_bytes; /* So far in this block. */
} block_cursor;

static sl_status load_block(block_cursor *cursor, sl_file *file, sl_leveldb_block block, sl_error *err)
{
    SL_TRY(sl_leveldb_read_block(file, block, &cursor->content, err));
    size_t size = cursor->content.size;
    uint64_t restart_bytes = size < 4 ? 4 : 4 + 4 * sl_decode_fixed(cursor->content.data + size - 4, 4);
    if (restart_bytes > size)
        return fail_corrupt_block(err);
    cursor->unread = (sl_bytes){cursor->content.data, size - restart_bytes};
    cursor->key.size = cursor->key_bytes = 0;
    return SL_OK;
}

static sl_status read_next_entry(block_cursor *cursor, sl_error *err)
{
    uint64_t shared, non_shared, value_size;
    sl_bytes key_suffix, *input = &cursor->unread;
    if (!sl_bytes_read_varint(input, &shared) || !sl_bytes_read_varint(input, &non_shared) ||
        !sl_bytes_read_varint(input, &value_size) || shared > cursor->key.size ||
        !sl_bytes_read_slice(input, non_shared, &key_suffix) ||
        !sl_bytes_read_slice(input, value_size, &cursor->value))
        return fail_corrupt_block(err);
    /* LevelDB writes every 16th key in full. Without this limit, a small block could expand to gigabytes of
     * keys. */
    enum { MAX_KEY_EXPANSION = 128 };
    cursor->key_bytes += shared + non_shared;
    if (cursor->key_bytes / MAX_KEY_EXPANSION > cursor->content.size)
        return fail_corrupt_block(err);
    cursor->key.size = shared;
    return sl_buffer_append(&cursor->key, key_suffix.data, key_suffix.size, err);
}

typedef struct table_reader {
    sl_file *file;
    uint64_t size;
    const sl_leveldb_callbacks *callbacks;
    block_cursor index, data;
} table_reader;

/* Fails for a block that holds no records, such as a table's metaindex and index blocks. */
static sl_status read_records(table_reader *table, sl_leveldb_block block, sl_error *err)
{
    block_cursor *cursor = &table->data;
    SL_TRY(load_block(cursor, table->file, block, err));
    do {
        SL_TRY(read_next_entry(cursor, err));
        if (cursor->key.size < TAG_BYTES || cursor->key.data[cursor->key.size - TAG_BYTES] > 1)
            return fail_corrupt_block(err);
        uint64_t tag = sl_decode_fixed(cursor->key.data + cursor->key.size - TAG_BYTES, TAG_BYTES);
        sl_leveldb_entry entry = {.key = {cursor->key.data, cursor->key.size - TAG_BYTES},
                                  .value = cursor->value,
                                  .sequence = tag >> 8,
                                  .is_deletion = !(tag & 1),
                                  .block = block,
                                  .value_offset = (size_t)(cursor->value.data - cursor->content.data)};
        SL_TRY(table->callbacks->on_entry(table->callbacks->context, &entry, err));
    } while (cursor->unread.size);
    return SL_OK;
}

static sl_status load_index_block(table_reader *table, sl_error *err)
{
    uint8_t footer[FOOTER_BYTES];
    if (table->size < sizeof footer)
        return fail_corrupt_block(err);
    SL_TRY(sl_file_read_at(table->file, table->size - sizeof footer, footer, sizeof footer, err));
    sl_bytes input = {footer, sizeof footer};
    sl_leveldb_block metaindex, index;
    if (!read_block_handle(&input, table->size, &metaindex) ||
        !read_block_handle(&input, table->size, &index))
        return fail_corrupt_block(err);
    return load_block(&table->index, table->file, index, err);
}

static sl_status read_by_index(table_reader *table, sl_error *err)
{
    for (sl_leveldb_block block = {0}; table->index.unread.size;) {
        uint64_t last_end = block.offset + block.size;
        SL_TRY(read_next_entry(&table->index, err));
        if (!read_block_handle(&table->index.value, table->size, &block) || block.offset < last_end)
            return fail_corrupt_block(err);
        sl_status status = read_records(table, block, err);
        if (status == SL_CORRUPT || status == SL_IO)
            status = table->callbacks->on_corruption(table->callbacks->context, block.offset, err);
        SL_TRY(status);
    }
    return SL_OK;
}

/* A block does not store its length, but it ends where the checksum of the bytes so far appears. */
static sl_status find_block_size(table_reader *table, sl_leveldb_block *block, sl_error *err)
{
    uint8_t chunk[SEARCH_BYTES];
    uint32_t state = UINT32_MAX;
    for (block->size = 0; block->offset + block->size + TRAILER_BYTES <= table->size;) {
        size_t size = SL_MIN(sizeof chunk, table->size - block->offset - block->size);
        SL_TRY(sl_file_read_at(table->file, block->offset + block->size, chunk, size, err));
        for (size_t i = 0; i + TRAILER_BYTES <= size; i++, block->size++) {
            state = sl_crc_extend(state, &chunk[i], 1);
            if (chunk[i] <= SNAPPY && sl_crc_matches(state, &chunk[i + 1]))
                return SL_OK;
        }
    }
    return fail_corrupt_block(err);
}

static sl_status scan_by_checksums(table_reader *table, sl_error *err)
{
    for (sl_leveldb_block block = {0};; block.offset += block.size + TRAILER_BYTES) {
        sl_status status = find_block_size(table, &block, err);
        if (status == SL_OK)
            status = read_records(table, block, err);
        if (status == SL_CORRUPT || status == SL_IO)
            return table->callbacks->on_corruption(table->callbacks->context, block.offset, err);
        SL_TRY(status);
    }
}

sl_status sl_leveldb_read_table(sl_file *file, const sl_leveldb_callbacks *callbacks, sl_error *err)
{
    table_reader table = {.file = file, .callbacks = callbacks};
    SL_TRY(sl_file_get_size(file, &table.size, err));
    sl_status status = load_index_block(&table, err);
    if (status == SL_OK)
        status = read_by_index(&table, err);
    if (status == SL_CORRUPT || status == SL_IO)
        status = scan_by_checksums(&table, err);
    sl_buffer_free(&table.index.content);
    sl_buffer_free(&table.index.key);
    sl_buffer_free(&table.data.content);
    sl_buffer_free(&table.data.key);
    return status;
}
