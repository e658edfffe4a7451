/* The importer, behind `dbtool import` and the replacements for Caffe's converters. */
#ifndef SL_DBTOOL_IMPORT_IMPORT_H
#define SL_DBTOOL_IMPORT_IMPORT_H

#include "common/base/options.h"
#include "formats/datasets/dataset.h"

/* The --format of a Caffe database or a store. */
#define DATABASE_FORMAT "caffe"

typedef enum import_encoding {
    ENCODE_UNCHANGED, /* Image files stay encoded, and raw pixels stay raw. */
    ENCODE_RAW,
    ENCODE_JPEG,
    ENCODE_PNG,
} import_encoding;

/* The preprocessing of each image. Zero-initialized leaves it unchanged. */
typedef struct import_transform {
    import_encoding encoding;
    int64_t width, height;    /* Both, or neither. */
    int64_t min_dim, max_dim; /* As in convert_annoset. They override `width` and `height`. */
    bool gray;
    bool omit_shape; /* From encoded records, as stock Caffe does. */
    bool annotated;  /* Even plain labelled images become AnnotatedDatum records. */
} import_transform;

#define SHARD_SIZE_UNSET UINT64_MAX

typedef struct import_request {
    const char *source, *output;
    sl_dataset_options dataset;
    const char *idx_labels; /* If set, the source is an IDX image file, whatever the two are named. */
    bool siamese_pairs;     /* Stores random pairs of those images, for a siamese net. */
    import_transform transform;
    const char *backend;
    uint64_t shard_size;
    int64_t threads;
    int64_t max_bad; /* The number of images that --skip-bad may skip in each split, or 0 for the default. */
    bool skip_bad, append, overwrite, json;
    bool check_size;
    bool for_caffe; /* The output path itself must open as a database, if it has one shard. */
} import_request;

/* The options of every importing command, with the list terminator. Getting them sets their defaults. */
typedef struct import_options {
    sl_option list[8];
} import_options;
import_options import_get_shared_options(import_request *request);

sl_status import_run(const import_request *request, sl_error *err);

#endif
