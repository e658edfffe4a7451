/* Reads and writes Caffe's BlobProto tensors and mean files. Values are in Caffe's order. Errors about a
 * BlobProto omit its source location; callers prefix that. */
#ifndef SL_CAFFE_BLOB_H
#define SL_CAFFE_BLOB_H

#include "common/base/error.h"
#include "common/base/string_utils.h"
#include "formats/caffe/schema/data.pb-c.h"

enum { SL_BLOB_MAX_AXES = 32 };

typedef struct sl_blob_shape {
    int axes, sizes[SL_BLOB_MAX_AXES];
    size_t count;
} sl_blob_shape;

/* If any of num, channels, height and width is present, those four override `shape`. As in Caffe, the count
 * must fit an int. */
sl_status sl_blob_read_shape(const Caffe__BlobProto *blob, sl_blob_shape *shape, sl_error *err);

/* Legacy dimensions are compared with `sizes` padded with ones on the left. The error gives both shapes. */
sl_status sl_blob_check_shape(const Caffe__BlobProto *blob, const int *sizes, int axes, sl_error *err);

/* Fails unless the blob has exactly `count` values. `double_data` takes precedence over `data`. */
sl_status sl_blob_read_values(const Caffe__BlobProto *blob, float *values, size_t count, sl_error *err);

/* Formats a shape as "20 x 1 x 5 x 5". */
sl_short_text sl_blob_format_shape(const int *sizes, int axes);

/* A BlobProto to serialize. It is self-referential, so it must not move once filled. */
typedef struct sl_blob {
    Caffe__BlobProto proto;
    Caffe__BlobShape shape;
    int64_t dims[SL_BLOB_MAX_AXES];
} sl_blob;

/* Borrows `values`, and returns &blob->proto. */
Caffe__BlobProto *sl_blob_fill(sl_blob *blob, const int *sizes, int axes, const float *values);

/* A mean image in planar layout: [channel][height][width]. */
typedef struct sl_mean {
    int channels, height, width;
    float *values;
} sl_mean;

/* The caller frees mean->values with free(). On failure nothing is left to free. */
sl_status sl_mean_read(const char *path, sl_mean *mean, sl_error *err);
sl_status sl_mean_from_blob(const Caffe__BlobProto *blob, sl_mean *mean, sl_error *err);
/* Writes atomically, with the legacy dimensions that Caffe's compute_image_mean writes. */
sl_status sl_mean_write(const char *path, const sl_mean *mean, sl_error *err);

#endif
