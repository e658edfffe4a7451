/* Reads a dataset's files, whether plain, gzipped or extracted from an archive. Nothing else calls zlib. */
#ifndef SL_DATASETS_DECOMPRESS_H
#define SL_DATASETS_DECOMPRESS_H

#include "common/base/buffer.h"
#include "common/platform/file.h"

/* A dataset file: a whole file on disk, or a byte range of the scratch file that an archive was unpacked
 * into. */
typedef struct sl_source_file {
    const char *name;         /* Relative to the dataset, with forward slashes. */
    const char *display_name; /* For messages. */
    const char *path;
    bool unpacked;
    uint64_t offset, size; /* If unpacked. */
} sl_source_file;

/* Replaces *content with the file's raw bytes. Fails if it is larger than `limit`. Thread-safe. */
sl_status sl_source_file_read(const sl_source_file *file, uint64_t limit, sl_buffer *content, sl_error *err);

/* Likewise, but reads at most the first `size` bytes. */
sl_status sl_source_file_read_prefix(const sl_source_file *file, size_t size, sl_buffer *content,
                                     sl_error *err);

/* A sequential reader that decompresses gzip transparently. */
typedef struct sl_stream sl_stream;

/* Borrows `file`. */
sl_status sl_stream_open(const sl_source_file *file, sl_stream **stream, sl_error *err);
/* `stream` may be NULL. */
void sl_stream_close(sl_stream *stream);

/* Reads `size` bytes, which are valid until the next call; fewer only at end of file. Gzip's checksum is in
 * the trailer, so no data is verified until a short read. */
sl_status sl_stream_read(sl_stream *stream, size_t size, sl_bytes *bytes, sl_error *err);

/* The uncompressed size. For gzip it is the trailer's unverified value, which wraps at 4 GiB. */
uint64_t sl_stream_get_expected_size(const sl_stream *stream);

/* The rest is for archive.c. */
#define SL_REDOWNLOAD_HINT "; download or copy it again"
enum { SL_STREAM_CHUNK = 256 << 10 };

bool sl_stream_is_gzipped(const sl_stream *stream);
/* Like lseek(), for a whole file that is not gzipped and is read a chunk at a time. */
int64_t sl_stream_seek(sl_stream *stream, int64_t offset, int whence);
/* Decompression bomb guard: fails if `unpacked` bytes exceed the expansion limit for the whole file, if
 * `whole_file`, or else for the bytes read so far. */
sl_status sl_stream_check_expansion(const sl_stream *stream, uint64_t unpacked, bool whole_file,
                                    sl_error *err);

#endif
