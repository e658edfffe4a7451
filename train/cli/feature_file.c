#include "train/cli/feature_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/files.h"
#include "common/platform/process.h"
#include "common/store/checksum.h"
#include "formats/caffe/schema/data.pb-c.h"

#define UNLIMITED_SHARD_SIZE (UINT64_C(1) << 60)

/* Version 1.0 of NumPy's format: a magic string, the length of the rest, and a dictionary padded with spaces.
 */
static sl_status write_npy_header(feature_file *out, sl_error *err)
{
    enum { START = 10, SIZE = 192 };
    char header[SIZE] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)(SIZE - START), 0};
    int end = START;
    end +=
        snprintf(header + end, (size_t)(SIZE - end), "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < out->shape.axes; axis++)
        end += snprintf(header + end, (size_t)(SIZE - end), "%d, ", out->shape.sizes[axis]);
    end += snprintf(header + end, (size_t)(SIZE - end), ")}");
    memset(header + end, ' ', (size_t)(SIZE - end));
    header[SIZE - 1] = '\n';
    return sl_file_write(out->file, header, SIZE, err);
}

static sl_status open_npy(feature_file *out, sl_error *err)
{
    if (sl_file_get_kind(out->path) == SL_DIRECTORY)
        return sl_fail(err, SL_EXISTS, "%s is a directory; choose another name", out->path);
    sl_path path;
    SL_TRY(sl_path_get_parent(&path, out->path, err));
    SL_TRY(sl_make_directories(path.text, err));
    SL_TRY(sl_path_format(&path, err, "%s.%lu.tmp", out->path, sl_process_get_id()));
    if (sl_file_get_kind(path.text) != SL_ABSENT)
        return sl_fail(err, SL_EXISTS, "%s is being written already; give each blob a file of its own",
                       out->path);
    SL_TRY(sl_file_create(path.text, &out->file, err));
    out->temporary = path;
    return write_npy_header(out, err);
}

sl_status feature_file_open(feature_file *out, const char *path, const char *backend, sl_shape shape,
                            sl_error *err)
{
    *out = (feature_file){.path = path, .shape = shape};
    if (sl_ends_with_ignore_case(path, ".npy"))
        return open_npy(out, err);
    const sl_store_backend *kind;
    SL_TRY(sl_store_find_backend(backend, &kind, err));
    SL_TRY(sl_staging_begin(path, &out->staging, err));
    out->backend = kind;
    SL_TRY(sl_directory_create(out->staging.content.text, err));
    return kind->create(out->staging.content.text, UNLIMITED_SHARD_SIZE, &out->writer, err);
}

/* With the key and the fields that Caffe's extract_features writes. Axes past the third join the width. */
static sl_status put_datum(feature_file *out, const float *values, size_t count, uint64_t row, sl_error *err)
{
    Caffe__Datum datum = CAFFE__DATUM__INIT;
    datum.has_channels = datum.has_height = datum.has_width = true;
    datum.channels = out->shape.axes > 1 ? out->shape.sizes[1] : 1;
    datum.height = out->shape.axes > 2 ? out->shape.sizes[2] : 1;
    datum.width = (int32_t)(count / (size_t)datum.channels / (size_t)datum.height);
    datum.float_data = (float *)values;
    datum.n_float_data = count;
    SL_TRY(sl_buffer_resize(&out->record, caffe__datum__get_packed_size(&datum), err));
    caffe__datum__pack(&datum, out->record.data);
    char key[24];
    int length = snprintf(key, sizeof key, "%010" PRIu64, row);
    out->checksum_difference += sl_checksum_bytes(sl_buffer_get_bytes(&out->record), 0);
    return out->backend->put(out->writer, (sl_bytes){(const uint8_t *)key, (size_t)length},
                             sl_buffer_get_bytes(&out->record), err);
}

sl_status feature_file_add(feature_file *out, const float *values, size_t rows, sl_error *err)
{
    size_t count = sl_shape_count_between(&out->shape, 1, out->shape.axes);
    if (!out->backend)
        SL_TRY(sl_file_write(out->file, values, rows * count * sizeof *values, err));
    for (size_t row = 0; out->backend && row < rows; row++)
        SL_TRY(put_datum(out, values + row * count, count, out->rows + row, err));
    out->rows += rows;
    return SL_OK;
}

static sl_status subtract_checksum(void *checksum_difference, sl_bytes record, uint32_t, sl_error *err)
{
    *(uint64_t *)checksum_difference -= sl_checksum_bytes(record, 0);
    return sl_is_interrupted() ? sl_fail(err, SL_INTERRUPTED, "interrupted") : SL_OK;
}

/* Windows cannot rename an open file. */
static void close_handles(feature_file *out)
{
    sl_file_close(out->file);
    if (out->writer)
        out->backend->release(out->writer);
    out->file = nullptr;
    out->writer = nullptr;
}

sl_status feature_file_finalize(feature_file *out, sl_error *err)
{
    SL_TRY(out->backend ? out->backend->seal(out->writer, subtract_checksum, &out->checksum_difference,
                                             &(sl_shard_digest){0}, err)
                        : sl_file_sync(out->file, err));
    close_handles(out);
    return out->checksum_difference
               ? sl_fail(err, SL_IO, "%s: its records read back changed; check the disk", out->path)
               : SL_OK;
}

sl_status feature_file_commit(feature_file *out, sl_error *err)
{
    if (out->backend)
        return sl_staging_commit(&out->staging, err);
    SL_TRY(sl_rename(out->temporary.text, out->path, err));
    *out->temporary.text = 0;
    sl_path directory;
    SL_TRY(sl_path_get_parent(&directory, out->path, err));
    return sl_directory_sync(directory.text, err);
}

void feature_file_close(feature_file *out)
{
    close_handles(out);
    sl_error ignored;
    if (*out->temporary.text)
        (void)sl_remove(out->temporary.text, &ignored);
    if (out->backend)
        sl_staging_end(&out->staging);
    sl_buffer_free(&out->record);
}
