/* Streams rows of floats to a NumPy file or to a plain Caffe database of Datums. */
#ifndef SL_CLI_FEATURE_FILE_H
#define SL_CLI_FEATURE_FILE_H

#include "common/store/backend.h"
#include "common/store/staging.h"
#include "train/layers/shape.h"

/* A zeroed struct is safe to close. */
typedef struct feature_file {
    const char *path;
    sl_shape shape; /* Axis 0 counts all the rows. */
    uint64_t rows;  /* Written so far. */

    sl_file *file;
    sl_path temporary; /* Empty unless it exists. */

    const sl_store_backend *backend; /* NULL for a NumPy file. */
    sl_staging staging;
    void *writer;
    sl_buffer record;
    uint64_t checksum_difference; /* Checksums written minus checksums read back. */
} feature_file;

/* A path that ends in .npy is a NumPy file, and is replaced. Any other is a database of the kind `backend`,
 * and must be absent or an empty directory. `path` is borrowed. Close the file even after a failure. */
sl_status feature_file_open(feature_file *out, const char *path, const char *backend, sl_shape shape,
                            sl_error *err);
sl_status feature_file_add(feature_file *out, const float *values, size_t rows, sl_error *err);
/* Nothing appears at the path until the file is finalized and then committed. */
sl_status feature_file_finalize(feature_file *out, sl_error *err);
sl_status feature_file_commit(feature_file *out, sl_error *err);
void feature_file_close(feature_file *out);

#endif
