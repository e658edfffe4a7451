#include "formats/caffe/blob.h"

#include <assert.h>
#include <limits.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/document.h"

enum { LEGACY_AXES = 4 };

static bool has_legacy_shape(const Caffe__BlobProto *blob)
{
    return blob->has_num || blob->has_channels || blob->has_height || blob->has_width;
}

sl_status sl_blob_read_shape(const Caffe__BlobProto *blob, sl_blob_shape *shape, sl_error *err)
{
    const int64_t legacy[LEGACY_AXES] = {blob->num, blob->channels, blob->height, blob->width};
    const int64_t *dims = legacy;
    size_t axes = has_legacy_shape(blob) ? LEGACY_AXES : 0;
    if (!axes && blob->shape) {
        dims = blob->shape->dim;
        axes = blob->shape->n_dim;
    }
    if (axes > SL_BLOB_MAX_AXES)
        return sl_fail(err, SL_CORRUPT, "a blob has %zu axes, past the limit of %d; copy the file again",
                       axes, SL_BLOB_MAX_AXES);
    *shape = (sl_blob_shape){.axes = (int)axes};
    int count = 1;
    for (size_t i = 0; i < axes; i++) {
        if (dims[i] < 0 || dims[i] > INT_MAX || ckd_mul(&count, count, dims[i]))
            return sl_fail(err, SL_CORRUPT, "a blob's shape is negative or too large; copy the file again");
        shape->sizes[i] = (int)dims[i];
    }
    shape->count = (size_t)count;
    return SL_OK;
}

sl_short_text sl_blob_format_shape(const int *sizes, int axes)
{
    sl_short_text out = {"a scalar"};
    size_t length = 0;
    for (int i = 0; i < axes && length < sizeof out.text; i++)
        length +=
            (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%d", i ? " x " : "", sizes[i]);
    return out;
}

sl_status sl_blob_check_shape(const Caffe__BlobProto *blob, const int *sizes, int axes, sl_error *err)
{
    sl_blob_shape shape;
    SL_TRY(sl_blob_read_shape(blob, &shape, err));
    int padding = shape.axes - axes;
    bool matches = padding == 0 || (padding > 0 && has_legacy_shape(blob));
    for (int i = 0; matches && i < shape.axes; i++)
        matches = shape.sizes[i] == (i < padding ? 1 : sizes[i - padding]);
    if (!matches)
        return sl_fail(err, SL_INVALID, "the file has shape %s, but the net needs %s",
                       sl_blob_format_shape(shape.sizes, shape.axes).text,
                       sl_blob_format_shape(sizes, axes).text);
    return SL_OK;
}

static sl_status check_value_count(const Caffe__BlobProto *blob, size_t count, sl_error *err)
{
    size_t actual_count = blob->n_double_data ? blob->n_double_data : blob->n_data;
    if (actual_count != count)
        return sl_fail(err, SL_CORRUPT, "a blob holds %zu values where %zu are needed; copy the file again",
                       actual_count, count);
    return SL_OK;
}

sl_status sl_blob_read_values(const Caffe__BlobProto *blob, float *values, size_t count, sl_error *err)
{
    SL_TRY(check_value_count(blob, count, err));
    for (size_t i = 0; i < count; i++)
        values[i] = blob->n_double_data ? (float)blob->double_data[i] : blob->data[i];
    return SL_OK;
}

Caffe__BlobProto *sl_blob_fill(sl_blob *blob, const int *sizes, int axes, const float *values)
{
    assert(axes <= SL_BLOB_MAX_AXES);
    caffe__blob_proto__init(&blob->proto);
    caffe__blob_shape__init(&blob->shape);
    blob->shape.n_dim = (size_t)axes;
    blob->shape.dim = blob->dims;
    blob->proto.shape = &blob->shape;
    blob->proto.data = (float *)values;
    blob->proto.n_data = 1;
    for (int i = 0; i < axes; i++) {
        blob->dims[i] = sizes[i];
        blob->proto.n_data *= (size_t)sizes[i];
    }
    return &blob->proto;
}

/* Besides Caffe's 1 x C x H x W, accepts the C x H x W and H x W that Python scripts save. */
sl_status sl_mean_from_blob(const Caffe__BlobProto *blob, sl_mean *mean, sl_error *err)
{
    sl_blob_shape shape;
    SL_TRY(sl_blob_read_shape(blob, &shape, err));
    if (!shape.count || shape.axes < 2 || shape.axes > 4 || (shape.axes == 4 && shape.sizes[0] != 1))
        return sl_fail(err, SL_INVALID, "its shape is %s, not that of one image; make one with 'dbtool mean'",
                       sl_blob_format_shape(shape.sizes, shape.axes).text);
    SL_TRY(check_value_count(blob, shape.count, err));
    const int *end = shape.sizes + shape.axes;
    *mean = (sl_mean){.channels = shape.axes > 2 ? end[-3] : 1, .height = end[-2], .width = end[-1]};
    mean->values = malloc(shape.count * sizeof *mean->values);
    return mean->values ? sl_blob_read_values(blob, mean->values, shape.count, err) : sl_fail_memory(err);
}

sl_status sl_mean_read(const char *path, sl_mean *mean, sl_error *err)
{
    *mean = (sl_mean){0};
    sl_document *document;
    SL_TRY(sl_document_read_binary(path, &caffe__blob_proto__descriptor, &document, err));
    sl_status status = sl_mean_from_blob(sl_document_get_root(document), mean, err);
    sl_document_close(document);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", path);
}

sl_status sl_mean_write(const char *path, const sl_mean *mean, sl_error *err)
{
    Caffe__BlobProto blob = CAFFE__BLOB_PROTO__INIT;
    blob.has_num = blob.has_channels = blob.has_height = blob.has_width = true;
    blob.num = 1;
    blob.channels = mean->channels;
    blob.height = mean->height;
    blob.width = mean->width;
    blob.n_data = (size_t)mean->channels * (size_t)mean->height * (size_t)mean->width;
    blob.data = mean->values;
    return sl_message_write(path, &blob.base, err);
}
