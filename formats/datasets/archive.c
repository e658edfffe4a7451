#include "formats/datasets/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/path.h"
#include "common/base/progress.h"
#include "common/base/string_utils.h"
#include "common/platform/process.h"
#include "common/platform/unicode.h"
#include "formats/datasets/decompress.h"

enum { TAR_BLOCK_BYTES = 512 };

bool sl_is_archive_name(const char *name)
{
    return sl_ends_with_ignore_case(name, ".tar") || sl_ends_with_ignore_case(name, ".tar.gz") ||
           sl_ends_with_ignore_case(name, ".tgz") || sl_ends_with_ignore_case(name, ".zip");
}

/* libarchive does not verify gzip's checksum, so it reads from an sl_stream, which does. */
typedef struct archive_reader {
    const char *path;
    sl_stream *stream;
    sl_status stream_status;
    struct archive *archive;
    sl_file *out;
    uint64_t bytes_written;
    sl_progress progress;
    sl_error *err;
    uint8_t chunk[SL_STREAM_CHUNK];
} archive_reader;

static la_ssize_t read_archive_chunk(struct archive *, void *context, const void **data)
{
    archive_reader *reader = context;
    sl_bytes bytes = {0};
    if (reader->stream_status == SL_OK)
        reader->stream_status = sl_stream_read(reader->stream, SL_STREAM_CHUNK, &bytes, reader->err);
    *data = bytes.data;
    return reader->stream_status == SL_OK ? (la_ssize_t)bytes.size : ARCHIVE_FATAL;
}

/* A zip file's central directory is at its end. */
static la_int64_t seek_archive(struct archive *, void *context, la_int64_t offset, int whence)
{
    int64_t position = sl_stream_seek(((archive_reader *)context)->stream, offset, whence);
    return position < 0 ? ARCHIVE_FATAL : position;
}

static sl_status fail_archive(const archive_reader *reader)
{
    if (reader->stream_status != SL_OK)
        return reader->stream_status;
    const char *reason = archive_error_string(reader->archive);
    if (!reason)
        reason = "it has no end-of-archive marker";
    return sl_fail(reader->err, SL_CORRUPT,
                   "%s: is truncated, corrupt or not an archive (%.*s)" SL_REDOWNLOAD_HINT, reader->path,
                   (int)strcspn(reason, "\n"), reason);
}

/* `declared_size` rejects an oversized member before reading; the byte count catches one that understates
 * it. */
static sl_status copy_member(archive_reader *reader, uint64_t declared_size)
{
    SL_TRY(
        sl_stream_check_expansion(reader->stream, reader->bytes_written + declared_size, true, reader->err));
    for (;;) {
        SL_TRY(sl_stream_check_expansion(reader->stream, reader->bytes_written, false, reader->err));
        if (sl_is_interrupted())
            return sl_fail(reader->err, SL_INTERRUPTED, "interrupted");
        la_ssize_t bytes_read = archive_read_data(reader->archive, reader->chunk, sizeof reader->chunk);
        if (bytes_read <= 0)
            return bytes_read ? fail_archive(reader) : SL_OK;
        SL_TRY(sl_file_write(reader->out, reader->chunk, (size_t)bytes_read, reader->err));
        reader->bytes_written += (uint64_t)bytes_read;
        sl_progress_add(&reader->progress, (uint64_t)bytes_read);
    }
}

/* libarchive accepts a tar file truncated between two members, and does not read past the end-of-archive
 * marker. */
static sl_status check_tar_end(archive_reader *reader)
{
    if (archive_filter_bytes(reader->archive, 0) - archive_read_header_position(reader->archive) <
        TAR_BLOCK_BYTES) {
        archive_clear_error(reader->archive);
        return fail_archive(reader);
    }
    for (sl_bytes rest = {.size = 1}; rest.size;)
        SL_TRY(sl_stream_read(reader->stream, SL_STREAM_CHUNK, &rest, reader->err));
    return reader->stream_status;
}

/* Windows has only the wide form of a Unicode name; a name in an unknown encoding has only its bytes. */
static const char *get_entry_name(struct archive_entry *entry, sl_path *converted)
{
    const wchar_t *wide = archive_entry_pathname_w(entry);
    return wide && sl_convert_wide_to_utf8(wide, converted->text, sizeof converted->text)
               ? converted->text
               : archive_entry_pathname(entry);
}

static sl_status unpack_members(archive_reader *reader, sl_member_visitor *visit, void *context)
{
    struct archive *archive = reader->archive;
    if (!archive || archive_read_support_format_tar(archive) != ARCHIVE_OK)
        return sl_fail_memory(reader->err);
    if (!sl_stream_is_gzipped(reader->stream) &&
        (archive_read_support_format_zip_seekable(archive) != ARCHIVE_OK ||
         archive_read_set_seek_callback(archive, seek_archive) != ARCHIVE_OK))
        return sl_fail_memory(reader->err);
    if (archive_read_open(archive, reader, nullptr, read_archive_chunk, nullptr) != ARCHIVE_OK)
        return fail_archive(reader);

    struct archive_entry *entry;
    for (int code; (code = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        sl_path converted;
        const char *name =
            code == ARCHIVE_OK || code == ARCHIVE_WARN ? get_entry_name(entry, &converted) : nullptr;
        if (!name)
            return fail_archive(reader);
        if (archive_entry_filetype(entry) != AE_IFREG)
            continue;
        uint64_t start = reader->bytes_written;
        SL_TRY(copy_member(reader, (uint64_t)SL_MAX(archive_entry_size(entry), 0)));
        SL_TRY(visit(context, name, start, reader->bytes_written - start, reader->err));
    }
    return archive_format(archive) == ARCHIVE_FORMAT_ZIP ? reader->stream_status : check_tar_end(reader);
}

sl_status sl_archive_unpack(const char *path, sl_file *out, sl_member_visitor *visit, void *context,
                            sl_error *err)
{
    archive_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return sl_fail_memory(err);
    sl_status status =
        sl_stream_open(&(sl_source_file){.display_name = path, .path = path}, &reader->stream, err);
    if (status == SL_OK) {
        reader->path = path;
        reader->out = out;
        reader->err = err;
        reader->archive = archive_read_new();
        reader->progress =
            sl_progress_start("Unpacking", "bytes", sl_stream_get_expected_size(reader->stream));
        status = unpack_members(reader, visit, context);
        sl_progress_cancel(&reader->progress);
        archive_read_free(reader->archive);
    }
    sl_stream_close(reader->stream);
    free(reader);
    return status;
}
