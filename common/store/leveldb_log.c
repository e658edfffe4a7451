/* Reads a LevelDB write-ahead log: write batches, split into checksummed fragments. */
#include "common/base/byte_reader.h"
#include "common/base/files.h"
#include "common/store/leveldb_coding.h"
#include "common/store/leveldb_files.h"

enum { LOG_BLOCK_BYTES = 32 << 10, LOG_HEADER_BYTES = 7, BATCH_HEADER_BYTES = 12 };
enum { LOG_FULL = 1, LOG_FIRST, LOG_MIDDLE, LOG_LAST }; /* The part of a batch that a fragment holds. */

static bool read_length_prefixed(sl_bytes *input, sl_bytes *text)
{
    uint64_t size;
    return sl_bytes_read_varint(input, &size) && sl_bytes_read_slice(input, size, text);
}

typedef struct log_reader {
    const sl_leveldb_callbacks *callbacks;
    sl_buffer block, batch;
    uint64_t offset;  /* Of the block. */
    uint64_t skipped; /* Bytes since the last fragment. */
    bool in_corruption;
} log_reader;

static sl_status report_corruption(log_reader *log, sl_error *err)
{
    bool already_reported = log->in_corruption;
    log->in_corruption = true;
    return already_reported ? SL_OK
                            : log->callbacks->on_corruption(log->callbacks->context, log->offset, err);
}

/* Visits the complete entries of the batch so far, so that a truncated batch loses only its end. */
static sl_status flush_batch(log_reader *log, sl_error *err)
{
    sl_bytes input = sl_buffer_get_bytes(&log->batch), header, type;
    log->batch.size = 0;
    if (!sl_bytes_read_slice(&input, BATCH_HEADER_BYTES, &header))
        return input.size ? report_corruption(log, err) : SL_OK;
    sl_leveldb_entry entry = {.sequence = sl_decode_fixed(header.data, 8)};
    for (uint64_t remaining = sl_decode_fixed(header.data + 8, 4); remaining; remaining--, entry.sequence++) {
        if (!sl_bytes_read_slice(&input, 1, &type) || !read_length_prefixed(&input, &entry.key) ||
            (*type.data && !read_length_prefixed(&input, &entry.value)))
            return report_corruption(log, err);
        entry.is_deletion = !*type.data;
        SL_TRY(log->callbacks->on_entry(log->callbacks->context, &entry, err));
    }
    return SL_OK;
}

/* Consumes nothing unless *input starts with a valid fragment. */
static bool read_fragment(sl_bytes *input, uint8_t *type, sl_bytes *payload)
{
    sl_bytes cursor = *input, header;
    if (!sl_bytes_read_slice(&cursor, LOG_HEADER_BYTES, &header))
        return false;
    *type = header.data[6];
    if (*type < LOG_FULL || *type > LOG_LAST ||
        !sl_bytes_read_slice(&cursor, sl_decode_fixed(header.data + 4, 2), payload) ||
        !sl_crc_matches(sl_crc_extend(UINT32_MAX, header.data + 6, 1 + payload->size), header.data))
        return false;
    *input = cursor;
    return true;
}

/* Zeros pad a block, and end the logs of ports that memory-map them. Zeros before a fragment are
 * corruption. */
static sl_status read_fragments(log_reader *log, sl_error *err)
{
    sl_bytes input = sl_buffer_get_bytes(&log->block), payload;
    while (input.size) {
        uint8_t type;
        if (!read_fragment(&input, &type, &payload)) {
            log->skipped++;
            input.size--;
            if (*input.data++)
                SL_TRY(report_corruption(log, err));
            continue;
        }
        bool follows_corruption = log->in_corruption || log->skipped >= LOG_HEADER_BYTES;
        if (follows_corruption)
            SL_TRY(report_corruption(log, err));
        if (follows_corruption || type <= LOG_FIRST)
            SL_TRY(flush_batch(log, err));
        log->in_corruption = false;
        log->skipped = 0;
        if (type <= LOG_FIRST || log->batch.size)
            SL_TRY(sl_buffer_append(&log->batch, payload.data, payload.size, err));
    }
    return SL_OK;
}

sl_status sl_leveldb_read_log(sl_file *file, const sl_leveldb_callbacks *callbacks, sl_error *err)
{
    log_reader log = {.callbacks = callbacks};
    uint64_t size = 0;
    sl_status status = sl_file_get_size(file, &size, err);
    for (; log.offset < size && status == SL_OK; log.offset += LOG_BLOCK_BYTES) {
        status =
            sl_read_file_range(file, log.offset, SL_MIN(size - log.offset, LOG_BLOCK_BYTES), &log.block, err);
        if (status == SL_OK)
            status = read_fragments(&log, err);
    }
    if (status == SL_OK)
        status = flush_batch(&log, err);
    sl_buffer_free(&log.block);
    sl_buffer_free(&log.batch);
    return status;
}
