/* Stores of small images whose pixels a test can recompute, and loaders over them. */
#ifndef SL_TESTS_LOADER_IMAGE_STORE_H
#define SL_TESTS_LOADER_IMAGE_STORE_H

#include "formats/caffe/record.h"
#include "train/loader/loader.h"

/* Record i has the key "%08d" and the label i % 10. */
typedef struct image_store {
    uint64_t records;
    int channels, height, width;
    bool floats;         /* Uses float_data instead of bytes. */
    uint64_t shard_size; /* 0 gives one shard. */
    /* If not NULL, may change a record before it is written. */
    void (*edit)(uint64_t record, sl_datum *datum);
} image_store;

/* Returns the path of the store, or of its first shard, which is a bare Caffe database. */
const char *image_store_write(const image_store *images);
const char *image_store_write_bare(const image_store *images);

float image_store_get_pixel(const image_store *images, uint64_t record, size_t index);

/* Opens a loader on a Data layer that contains `settings`. Parsing another prototxt frees the loader's
 * document. */
sl_status image_store_open_loader(const char *settings, sl_loader_options options, sl_loader **loader);

#endif
