#include "formats/datasets/decompress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS, MIN_GZIP_BYTES = 7 };
/* Datasets compress by a factor of 2 to 10. Zeros compress by a factor of 1000, or without bound in a sparse
 * file. */
enum { MAX_EXPANSION = 100, EXPANSION_ALLOWANCE_BYTES = 64000000 };

sl_status sl_source_file_read(const sl_source_file *file, uint64_t limit, sl_buffer *content, sl_error *err)
{
    if (!file->unpacked)
        return sl_read_file(file->path, limit, content, err);
    if (file->size > limit)
        return sl_fail(err, SL_INVALID, "%s: is past the limit of %s; check that it is the right file",
                       file->display_name, sl_format_size(limit).text);
    return sl_source_file_read_prefix(file, (size_t)file->size, content, err);
}

sl_status sl_source_file_read_prefix(const sl_source_file *file, size_t size, sl_buffer *content,
                                     sl_error *err)
{
    sl_file *opened;
    SL_TRY(sl_file_open(file->path, &opened, err));
    uint64_t file_size = file->size;
    sl_status status = file->unpacked ? SL_OK : sl_file_get_size(opened, &file_size, err);
    if (status == SL_OK)
        status = sl_read_file_range(opened, file->offset, (size_t)SL_MIN(size, file_size), content, err);
    sl_file_close(opened);
    return status;
}

struct sl_stream {
    const char *display_name;
    sl_file *file;
    uint64_t offset, end, expected_size;
    uint64_t bytes_read, bytes_inflated; /* Totals so far. Bytes reread after a seek count again. */
    sl_buffer content; /* Read-ahead buffer; the first `consumed` bytes have been returned. */
    size_t consumed;
    bool gzipped, within_member;
    z_stream gzip;
    uint8_t *compressed; /* The input chunk, if gzipped. */
};

static sl_status init_gzip(sl_stream *stream, sl_error *err)
{
    static const uint8_t magic[] = {0x1f, 0x8b, Z_DEFLATED};
    uint8_t header[sizeof magic];
    uint32_t size;
    if (stream->expected_size < MIN_GZIP_BYTES)
        return SL_OK;
    SL_TRY(sl_file_read_at(stream->file, stream->offset, header, sizeof header, err));
    if (memcmp(header, magic, sizeof magic) != 0)
        return SL_OK;
    SL_TRY(sl_file_read_at(stream->file, stream->end - sizeof size, &size, sizeof size, err));
    stream->expected_size = size;
    stream->compressed = malloc(SL_STREAM_CHUNK);
    stream->gzipped = stream->compressed && inflateInit2(&stream->gzip, GZIP_WINDOW) == Z_OK;
    return stream->gzipped ? SL_OK : sl_fail_memory(err);
}

static sl_status init_stream(sl_stream *stream, const sl_source_file *file, sl_error *err)
{
    stream->display_name = file->display_name;
    stream->offset = file->offset;
    stream->expected_size = file->size;
    SL_TRY(sl_file_open(file->path, &stream->file, err));
    if (!file->unpacked)
        SL_TRY(sl_file_get_size(stream->file, &stream->expected_size, err));
    stream->end = stream->offset + stream->expected_size;
    return init_gzip(stream, err);
}

sl_status sl_stream_open(const sl_source_file *file, sl_stream **stream, sl_error *err)
{
    sl_stream *opened = calloc(1, sizeof *opened);
    sl_status status = opened ? init_stream(opened, file, err) : sl_fail_memory(err);
    if (status == SL_OK)
        *stream = opened;
    else
        sl_stream_close(opened);
    return status;
}

void sl_stream_close(sl_stream *stream)
{
    if (!stream)
        return;
    if (stream->gzipped)
        inflateEnd(&stream->gzip);
    sl_file_close(stream->file);
    sl_buffer_free(&stream->content);
    free(stream->compressed);
    free(stream);
}

uint64_t sl_stream_get_expected_size(const sl_stream *stream)
{
    return stream->expected_size;
}

static sl_status check_expansion(const sl_stream *stream, uint64_t packed, uint64_t unpacked, sl_error *err)
{
    if (unpacked <= EXPANSION_ALLOWANCE_BYTES ||
        (unpacked - EXPANSION_ALLOWANCE_BYTES) / MAX_EXPANSION <= packed)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: expands past the limit of %d times its size plus %s; if you trust it, unpack it and "
                   "import the result",
                   stream->display_name, MAX_EXPANSION, sl_format_size(EXPANSION_ALLOWANCE_BYTES).text);
}

static size_t get_next_chunk_size(const sl_stream *stream)
{
    return SL_MIN(stream->end - stream->offset, SL_STREAM_CHUNK);
}

/* Reads up to a chunk of raw file bytes. */
static sl_status read_chunk(sl_stream *stream, uint8_t *out, size_t *chunk_size, sl_error *err)
{
    *chunk_size = get_next_chunk_size(stream);
    stream->offset += *chunk_size;
    stream->bytes_read += *chunk_size;
    return sl_file_read_at(stream->file, stream->offset - *chunk_size, out, *chunk_size, err);
}

/* A gzip file is one or more members, perhaps padded with zeros. */
static sl_status inflate_chunk(sl_stream *stream, uint8_t *out, size_t *chunk_size, sl_error *err)
{
    z_stream *gzip = &stream->gzip;
    gzip->next_out = out;
    gzip->avail_out = SL_STREAM_CHUNK;
    while (gzip->avail_out) {
        if (!gzip->avail_in) {
            SL_TRY(read_chunk(stream, stream->compressed, chunk_size, err));
            gzip->next_in = stream->compressed;
            gzip->avail_in = (uInt)*chunk_size;
        }
        if (!stream->within_member && !gzip->avail_in)
            break;
        if (!stream->within_member && *gzip->next_in == 0) {
            gzip->next_in++;
            gzip->avail_in--;
            continue;
        }
        int code = inflate(gzip, Z_NO_FLUSH);
        stream->within_member = code != Z_STREAM_END;
        if (code == Z_STREAM_END)
            code = inflateReset(gzip);
        if (code == Z_BUF_ERROR)
            return sl_fail(err, SL_CORRUPT, "%s: is truncated (incomplete gzip data)" SL_REDOWNLOAD_HINT,
                           stream->display_name);
        if (code != Z_OK)
            return sl_fail(err, SL_CORRUPT, "%s: is corrupt (gzip: %s)" SL_REDOWNLOAD_HINT,
                           stream->display_name, gzip->msg ? gzip->msg : zError(code));
    }
    *chunk_size = SL_STREAM_CHUNK - gzip->avail_out;
    stream->bytes_inflated += *chunk_size;
    return check_expansion(stream, stream->bytes_read - gzip->avail_in, stream->bytes_inflated, err);
}

static sl_status read_ahead(sl_stream *stream, size_t size, sl_error *err)
{
    sl_buffer *content = &stream->content;
    content->size -= stream->consumed;
    if (content->size)
        memmove(content->data, content->data + stream->consumed, content->size);
    stream->consumed = 0;
    for (size_t chunk_size = 1; chunk_size && content->size < size;) {
        size_t buffered = content->size,
               max_chunk_size = stream->gzipped ? SL_STREAM_CHUNK : get_next_chunk_size(stream);
        SL_TRY(sl_buffer_resize(content, buffered + max_chunk_size, err));
        SL_TRY((stream->gzipped ? inflate_chunk : read_chunk)(stream, content->data + buffered, &chunk_size,
                                                              err));
        content->size = buffered + chunk_size;
    }
    return SL_OK;
}

sl_status sl_stream_read(sl_stream *stream, size_t size, sl_bytes *bytes, sl_error *err)
{
    if (stream->content.size - stream->consumed < size)
        SL_TRY(read_ahead(stream, size, err));
    *bytes = (sl_bytes){stream->content.data + stream->consumed,
                        SL_MIN(size, stream->content.size - stream->consumed)};
    stream->consumed += bytes->size;
    return SL_OK;
}

bool sl_stream_is_gzipped(const sl_stream *stream)
{
    return stream->gzipped;
}

int64_t sl_stream_seek(sl_stream *stream, int64_t offset, int whence)
{
    uint64_t target = (whence == SEEK_SET   ? 0
                       : whence == SEEK_CUR ? stream->offset
                                            : stream->end) +
                      (uint64_t)offset;
    if (target > stream->end)
        return -1;
    stream->offset = target;
    return (int64_t)target;
}

sl_status sl_stream_check_expansion(const sl_stream *stream, uint64_t unpacked, bool whole_file,
                                    sl_error *err)
{
    return check_expansion(stream, whole_file ? stream->end : SL_MIN(stream->bytes_read, stream->end),
                           unpacked, err);
}
