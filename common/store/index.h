/* A shard's index file: record details, then a table of record offsets, then a trailer. The first two are
 * split into checksummed blocks, so one record can be found without reading the rest. docs/store.md gives the
 * layout. */
#ifndef SL_STORE_INDEX_H
#define SL_STORE_INDEX_H

#include "common/platform/file.h"
#include "common/store/manifest.h"
#include "common/store/reader.h"

enum { SL_BLOCK_RECORDS = 256 };

/* One block of the table, in its on-disk layout. */
typedef struct sl_index_block {
    uint64_t checksum;
    uint64_t details_offset, details_size, details_checksum;
    sl_locator locators[SL_BLOCK_RECORDS];
} sl_index_block;

static inline uint64_t sl_index_count_blocks(const sl_shard_entry *shard)
{
    return SL_DIV_UP(shard->records, SL_BLOCK_RECORDS);
}

/* Streams the details, and keeps 16 bytes per record in memory until the shard is sealed. */
typedef struct sl_index_writer {
    sl_file *file;
    sl_shard_entry shard; /* The caller fills in its digest before finishing. */
    sl_index_block *blocks;
    size_t block_capacity;
    uint64_t verified_count;
    sl_buffer details, last_source;
} sl_index_writer;

/* Close the writer whether or not these succeed. */
sl_status sl_index_create(const char *shard_path, uint64_t first_record, sl_index_writer *writer,
                          sl_error *err);
sl_status sl_index_add(sl_index_writer *writer, const sl_record_info *info, sl_bytes value, sl_error *err);
/* Records a value's offset. Takes the writer as its context, and fails if the value differs from the one
 * added. */
sl_offset_visitor sl_index_set_offset;
sl_status sl_index_finish(sl_index_writer *writer, sl_error *err);
void sl_index_writer_close(sl_index_writer *writer);

/* Thread-safe. */
typedef struct sl_index {
    sl_file *file;
    const sl_shard_entry *shard;
    uint64_t size; /* Of the file. */
    sl_path path;
} sl_index;

/* Validates the length and the trailer against `shard`, which is borrowed. On failure nothing is left to
 * close. */
sl_status sl_index_open(const char *shard_path, const sl_shard_entry *shard, sl_index *index, sl_error *err);
/* For a shard without a manifest: reads its entry from the trailer, which only a sealed shard has. */
sl_status sl_index_read_shard_entry(const char *shard_path, sl_shard_entry *shard, sl_error *err);
/* Reports the same errors, but leaves the index open if its valid blocks may still be readable. Close the
 * index whether or not this succeeds. */
sl_status sl_index_open_for_salvage(const char *shard_path, const sl_shard_entry *shard, sl_index *index,
                                    sl_error *err);
void sl_index_close(sl_index *index);

sl_status sl_index_read_block(const sl_index *index, uint64_t block_index, sl_index_block *block,
                              sl_error *err);

/* Visits the records in [first, end), which are store-wide indices within this shard. */
sl_status sl_index_visit(const sl_index *index, uint64_t first, uint64_t end, sl_record_visitor *visit,
                         void *context, sl_error *err);

#endif
