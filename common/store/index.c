#include "common/store/index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/byte_reader.h"
#include "common/base/files.h"
#include "common/store/checksum.h"
#include "common/store/comparators.h"

#define INDEX_PATH "%s.idx"
enum { SAME_SOURCE = UINT16_MAX, MAX_STRING_SIZE = SAME_SOURCE - 1, DIFFICULT = 1 };

/* Followed by the key, the source, the original id and the boxes. */
typedef struct stored_details {
    uint16_t key_size, source_size, id_size, channels;
    int32_t height, width, label;
    uint32_t box_count;
} stored_details;

typedef struct stored_box {
    int64_t original_id;
    int32_t label;
    uint32_t flags;
    float xmin, ymin, xmax, ymax;
} stored_box;

/* Repeats the manifest's entry, so that a sealed shard describes itself even where there is no manifest. */
typedef struct trailer {
    uint64_t checksum;
    sl_shard_entry shard;
    char magic[8];
} trailer;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(stored_details) == 24 &&
                  sizeof(stored_box) == 32 && sizeof(sl_index_block) == 4128 && sizeof(trailer) == 64,
              "these structs are the file format");

/* For a struct that starts with its own checksum. */
static uint64_t compute_struct_checksum(const void *start, size_t size, uint64_t seed)
{
    return sl_checksum_bytes((sl_bytes){(const uint8_t *)start + sizeof(uint64_t), size - sizeof(uint64_t)},
                             seed);
}

/* The seed binds a block to its index and its shard. */
static uint64_t compute_block_checksum(const sl_index_block *block, const sl_shard_entry *shard,
                                       uint64_t block_index)
{
    return compute_struct_checksum(block, sizeof *block, shard->identity + block_index);
}

static trailer create_trailer(const sl_shard_entry *shard)
{
    trailer result = {.shard = *shard};
    memcpy(result.magic, "SLINDEX1", sizeof result.magic);
    result.checksum = compute_struct_checksum(&result, sizeof result, 0);
    return result;
}

static uint64_t compute_table_size(const sl_shard_entry *shard)
{
    return sl_index_count_blocks(shard) * sizeof(sl_index_block);
}

sl_status sl_index_create(const char *shard_path, uint64_t first_record, sl_index_writer *writer,
                          sl_error *err)
{
    *writer = (sl_index_writer){.shard.first_record = first_record};
    sl_path path;
    SL_TRY(sl_path_format(&path, err, INDEX_PATH, shard_path));
    return sl_file_create(path.text, &writer->file, err);
}

static sl_status append_boxes(sl_buffer *details, const sl_record_info *info, sl_error *err)
{
    for (size_t i = 0; i < info->box_count; i++) {
        const sl_record_box *box = &info->boxes[i];
        stored_box stored = {box->original_id, box->label, box->difficult ? DIFFICULT : 0,
                             box->xmin,        box->ymin,  box->xmax,
                             box->ymax};
        SL_TRY(sl_buffer_append(details, &stored, sizeof stored, err));
    }
    return SL_OK;
}

static sl_status append_details(sl_index_writer *writer, const sl_record_info *info, sl_error *err)
{
    if (info->source.size > MAX_STRING_SIZE || info->original_id.size > MAX_STRING_SIZE ||
        info->box_count > SL_MAX_BOXES || (uint32_t)info->shape.channels > UINT16_MAX)
        return sl_fail(err, SL_INVALID,
                       "a record has at most %d boxes, %d channels and %d bytes of path or id", SL_MAX_BOXES,
                       UINT16_MAX, MAX_STRING_SIZE);
    sl_buffer *details = &writer->details;
    bool is_same_source =
        details->size && sl_bytes_compare(info->source, sl_buffer_get_bytes(&writer->last_source)) == 0;
    stored_details stored = {.key_size = (uint16_t)info->key.size,
                             .source_size = is_same_source ? SAME_SOURCE : (uint16_t)info->source.size,
                             .id_size = (uint16_t)info->original_id.size,
                             .channels = (uint16_t)info->shape.channels,
                             .height = info->shape.height,
                             .width = info->shape.width,
                             .label = info->label,
                             .box_count = (uint32_t)info->box_count};
    SL_TRY(sl_buffer_append(details, &stored, sizeof stored, err));
    SL_TRY(sl_buffer_append(details, info->key.data, info->key.size, err));
    if (!is_same_source) {
        writer->last_source.size = 0;
        SL_TRY(sl_buffer_append(&writer->last_source, info->source.data, info->source.size, err));
        SL_TRY(sl_buffer_append(details, info->source.data, info->source.size, err));
    }
    SL_TRY(sl_buffer_append(details, info->original_id.data, info->original_id.size, err));
    return append_boxes(details, info, err);
}

static sl_status write_details(sl_index_writer *writer, sl_error *err)
{
    sl_index_block *block = &writer->blocks[sl_index_count_blocks(&writer->shard) - 1];
    block->details_offset = writer->shard.index_bytes;
    block->details_size = writer->details.size;
    block->details_checksum = sl_checksum_bytes(sl_buffer_get_bytes(&writer->details), 0);
    writer->shard.index_bytes += block->details_size;
    writer->details.size = 0;
    return sl_file_write(writer->file, writer->details.data, block->details_size, err);
}

sl_status sl_index_add(sl_index_writer *writer, const sl_record_info *info, sl_bytes value, sl_error *err)
{
    sl_shard_entry *shard = &writer->shard;
    size_t block_index = shard->records / SL_BLOCK_RECORDS, slot = shard->records % SL_BLOCK_RECORDS;
    if (slot == 0) {
        if (block_index)
            SL_TRY(write_details(writer, err));
        SL_TRY(SL_RESERVE(writer->blocks, writer->block_capacity, block_index + 1, err));
        writer->blocks[block_index] = (sl_index_block){0};
    }
    uint64_t checksum = sl_checksum_bytes(value, 0);
    writer->blocks[block_index].locators[slot] =
        (sl_locator){.size = (uint32_t)value.size, .checksum = checksum};
    shard->identity += sl_compute_identity_term(shard->first_record + shard->records++, info->key, checksum);
    return append_details(writer, info, err);
}

static sl_status fail_read_back(const sl_index_writer *writer, sl_error *err)
{
    return sl_fail(err, SL_IO,
                   "record %" PRIu64
                   " does not read back as it was written; free some space, or check the disk",
                   writer->shard.first_record + writer->verified_count);
}

sl_status sl_index_set_offset(void *context, sl_bytes value, uint32_t position, sl_error *err)
{
    sl_index_writer *writer = context;
    if (writer->verified_count == writer->shard.records)
        return fail_read_back(writer, err);
    sl_index_block *block = &writer->blocks[writer->verified_count / SL_BLOCK_RECORDS];
    sl_locator *locator = &block->locators[writer->verified_count % SL_BLOCK_RECORDS];
    if (locator->checksum != sl_checksum_bytes(value, 0))
        return fail_read_back(writer, err);
    locator->position = position;
    writer->verified_count++;
    return SL_OK;
}

sl_status sl_index_finish(sl_index_writer *writer, sl_error *err)
{
    sl_shard_entry *shard = &writer->shard;
    if (writer->verified_count != shard->records)
        return fail_read_back(writer, err);
    SL_TRY(write_details(writer, err));
    for (uint64_t block_index = 0; block_index < sl_index_count_blocks(shard); block_index++)
        writer->blocks[block_index].checksum =
            compute_block_checksum(&writer->blocks[block_index], shard, block_index);
    SL_TRY(sl_file_write(writer->file, writer->blocks, compute_table_size(shard), err));
    shard->index_bytes += compute_table_size(shard) + sizeof(trailer);
    trailer shard_trailer = create_trailer(shard);
    SL_TRY(sl_file_write(writer->file, &shard_trailer, sizeof shard_trailer, err));
    return sl_file_sync(writer->file, err);
}

void sl_index_writer_close(sl_index_writer *writer)
{
    sl_file_close(writer->file);
    free(writer->blocks);
    sl_buffer_free(&writer->details);
    sl_buffer_free(&writer->last_source);
    *writer = (sl_index_writer){0};
}

/* Zeroes *actual if the file is too short for a trailer. */
static sl_status open_and_read_trailer(const char *shard_path, sl_index *index, trailer *actual,
                                       sl_error *err)
{
    *actual = (trailer){0};
    SL_TRY(sl_path_format(&index->path, err, INDEX_PATH, shard_path));
    SL_TRY(sl_file_open(index->path.text, &index->file, err));
    SL_TRY(sl_file_get_size(index->file, &index->size, err));
    if (index->size < sizeof *actual)
        return SL_OK;
    return sl_file_read_at(index->file, index->size - sizeof *actual, actual, sizeof *actual, err);
}

static sl_status check_trailer(const sl_index *index, const trailer *actual, sl_error *err)
{
    const sl_shard_entry *shard = index->shard;
    trailer expected = create_trailer(shard);
    if (sl_shard_entry_is_valid(shard) && index->size == shard->index_bytes &&
        index->size > compute_table_size(shard) + sizeof expected &&
        memcmp(actual, &expected, sizeof expected) == 0)
        return SL_OK;
    return sl_fail(err, SL_CORRUPT,
                   "%s: is truncated, corrupt or from another store; restore it from a copy or import the "
                   "data again",
                   index->path.text);
}

sl_status sl_index_open_for_salvage(const char *shard_path, const sl_shard_entry *shard, sl_index *index,
                                    sl_error *err)
{
    *index = (sl_index){.shard = shard};
    trailer actual;
    SL_TRY(open_and_read_trailer(shard_path, index, &actual, err));
    return check_trailer(index, &actual, err);
}

sl_status sl_index_open(const char *shard_path, const sl_shard_entry *shard, sl_index *index, sl_error *err)
{
    sl_status status = sl_index_open_for_salvage(shard_path, shard, index, err);
    if (status != SL_OK)
        sl_index_close(index);
    return status;
}

sl_status sl_index_read_shard_entry(const char *shard_path, sl_shard_entry *shard, sl_error *err)
{
    sl_index index = {.shard = shard};
    trailer actual;
    sl_status status = open_and_read_trailer(shard_path, &index, &actual, err);
    *shard = actual.shard;
    if (status == SL_OK)
        status = check_trailer(&index, &actual, err);
    sl_index_close(&index);
    return status;
}

void sl_index_close(sl_index *index)
{
    sl_file_close(index->file);
    index->file = nullptr;
}

static sl_status fail_corrupt_block(const sl_index *index, uint64_t block_index, sl_error *err)
{
    const sl_shard_entry *shard = index->shard;
    uint64_t start = block_index * SL_BLOCK_RECORDS,
             last = SL_MIN(start + SL_BLOCK_RECORDS, shard->records) - 1;
    return sl_fail(err, SL_CORRUPT,
                   "%s: is corrupt at records %" PRIu64 " to %" PRIu64
                   "; restore it from a copy or import the data again",
                   index->path.text, shard->first_record + start, shard->first_record + last);
}

sl_status sl_index_read_block(const sl_index *index, uint64_t block_index, sl_index_block *block,
                              sl_error *err)
{
    uint64_t table_offset = index->shard->index_bytes - sizeof(trailer) - compute_table_size(index->shard);
    if (table_offset > index->size)
        return fail_corrupt_block(index, block_index, err);
    SL_TRY(
        sl_file_read_at(index->file, table_offset + block_index * sizeof *block, block, sizeof *block, err));
    if (block->checksum != compute_block_checksum(block, index->shard, block_index) ||
        block->details_size > table_offset || block->details_offset > table_offset - block->details_size)
        return fail_corrupt_block(index, block_index, err);
    return SL_OK;
}

typedef struct details_reader {
    const sl_index *index;
    uint64_t block;
    sl_buffer details;
    sl_bytes unread;
    sl_record_info info;
    sl_record_box *boxes;
    size_t box_capacity;
} details_reader;

static sl_status load_details(details_reader *reader, uint64_t block_index, sl_error *err)
{
    sl_index_block block;
    SL_TRY(sl_index_read_block(reader->index, block_index, &block, err));
    SL_TRY(sl_read_file_range(reader->index->file, block.details_offset, block.details_size, &reader->details,
                              err));
    reader->block = block_index;
    reader->unread = sl_buffer_get_bytes(&reader->details);
    reader->info = (sl_record_info){0};
    bool is_valid = sl_checksum_bytes(sl_buffer_get_bytes(&reader->details), 0) == block.details_checksum;
    return is_valid ? SL_OK : fail_corrupt_block(reader->index, block_index, err);
}

static sl_status read_bytes(details_reader *reader, size_t size, sl_bytes *slice, sl_error *err)
{
    return sl_bytes_read_slice(&reader->unread, size, slice)
               ? SL_OK
               : fail_corrupt_block(reader->index, reader->block, err);
}

static sl_status read_boxes(details_reader *reader, size_t count, sl_error *err)
{
    sl_bytes bytes = {};
    SL_TRY(read_bytes(reader, count * sizeof(stored_box), &bytes, err));
    SL_TRY(SL_RESERVE(reader->boxes, reader->box_capacity, count, err));
    for (size_t i = 0; i < count; i++) {
        stored_box box;
        memcpy(&box, bytes.data + i * sizeof box, sizeof box);
        reader->boxes[i] = (sl_record_box){
            box.label, box.xmin, box.ymin, box.xmax, box.ymax, box.flags & DIFFICULT, box.original_id};
    }
    reader->info.boxes = reader->boxes;
    reader->info.box_count = count;
    return SL_OK;
}

static sl_status read_record(details_reader *reader, sl_error *err)
{
    sl_record_info *info = &reader->info;
    sl_bytes bytes = {};
    stored_details stored;
    SL_TRY(read_bytes(reader, sizeof stored, &bytes, err));
    memcpy(&stored, bytes.data, sizeof stored);
    info->label = stored.label;
    info->shape = (sl_image_shape){stored.channels, stored.height, stored.width};
    SL_TRY(read_bytes(reader, stored.key_size, &info->key, err));
    if (stored.source_size != SAME_SOURCE)
        SL_TRY(read_bytes(reader, stored.source_size, &info->source, err));
    SL_TRY(read_bytes(reader, stored.id_size, &info->original_id, err));
    return read_boxes(reader, stored.box_count, err);
}

static sl_status visit_range(details_reader *reader, uint64_t first, uint64_t end, sl_record_visitor *visit,
                             void *context, sl_error *err)
{
    uint64_t base = reader->index->shard->first_record;
    for (uint64_t record = first - (first - base) % SL_BLOCK_RECORDS; record < end; record++) {
        if ((record - base) % SL_BLOCK_RECORDS == 0)
            SL_TRY(load_details(reader, (record - base) / SL_BLOCK_RECORDS, err));
        SL_TRY(read_record(reader, err));
        if (record >= first)
            SL_TRY(visit(context, record, &reader->info, err));
    }
    return SL_OK;
}

sl_status sl_index_visit(const sl_index *index, uint64_t first, uint64_t end, sl_record_visitor *visit,
                         void *context, sl_error *err)
{
    details_reader reader = {.index = index};
    sl_status status = visit_range(&reader, first, end, visit, context, err);
    sl_buffer_free(&reader.details);
    free(reader.boxes);
    return status;
}
