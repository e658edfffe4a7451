/* The data loader: turns a data layer into batches, prefetched by worker threads.
 *
 * The records form an infinite stream, one epoch after another. Which record is at a position, and how it is
 * augmented, depends only on the seed and the position: never on the batch size, the thread count or where a
 * pass began. One thread at a time may use a loader. */
#ifndef SL_LOADER_LOADER_H
#define SL_LOADER_LOADER_H

#include "common/base/string_utils.h"
#include "train/loader/buffer_pool.h"
#include "train/loader/packer.h"
#include "train/loader/transform.h"

typedef struct sl_loader_options {
    const char *source; /* If not NULL, overrides the layer's source, without path resolution. */
    int batch_size;     /* If not 0, overrides the layer's. */
    Caffe__Phase phase; /* TRAIN uses random crops, TEST a center crop. */
    uint64_t seed;
    bool shuffle; /* Reshuffle across all shards each epoch; otherwise key order, as in Caffe. */
    int threads;  /* Max worker threads; 0 means one per core. Cheap batches use fewer. */
    int channels; /* If not 0, images are converted to this many unless the layer forces another number. */
    uint64_t cache_bytes; /* Decoded images are cached if they all fit in this. */
    bool bytes;           /* For a GPU: deliver images as bytes wherever those can represent them. */
    /* If `ranks` is not 0, each batch is part `rank` of a global batch split into `ranks` equal parts. */
    int rank, ranks;
} sl_loader_options;

#define SL_DEFAULT_CACHE_BYTES UINT64_C(2000000000)

/* Reads a few records and the mean, and starts no thread. `layer` belongs to `document`, which must outlive
 * the loader. Returns SL_NOT_FOUND if, and only if, the source is absent. */
sl_status sl_loader_open(const sl_document *document, const Caffe__LayerParameter *layer,
                         const sl_loader_options *options, sl_loader **loader, sl_error *err);

/* Configures a new loader for the public API, with the epochs and output layout of `settings`. Takes
 * ownership of `document`, even on failure. */
sl_status sl_loader_apply_settings(sl_loader *loader, sl_document *document,
                                   const sl_loader_settings *settings, sl_error *err);

/* Uses the seed, shuffle and phase of `options` from now on. Ends any pass. */
void sl_loader_set_order(sl_loader *loader, const sl_loader_options *options);

typedef struct sl_loader_info {
    const char *source;                      /* The path that was opened. */
    uint64_t records;                        /* At least 1. */
    int batch_size, channels, height, width; /* After cropping. */
    int max_boxes; /* A batch's box rows per image, or 0 if an image has one label instead. */
    const char *const *class_names; /* By label. A bare Caffe database has none. */
    size_t class_count;
    bool has_label_range; /* The store recorded the two below. */
    int min_label, max_label;
    sl_byte_normalization byte_normalization; /* Zeros if images are delivered as floats. */
    sl_image_shape source_shape; /* Of the images before transform_param, if they all share one. */
    /* Not 0 for sequences. The batch size then counts streams, and the classes are the vocabulary. */
    int steps;
} sl_loader_info;

const sl_loader_info *sl_loader_get_info(const sl_loader *loader);

typedef struct sl_label_rule {
    int classes;            /* Labels range from 0 to classes - 1... */
    bool has_ignored_label; /* ...or are `ignored_label`. */
    int ignored_label;
    const char *layer; /* The name of the layer that sets the limit. Borrowed. */
    bool for_boxes;    /* The rule is for box labels, none of which may be `background`. */
    int background;
} sl_label_rule;

/* Validates the labels now, at bounded cost: all of them if the store recorded their range or is small,
 * otherwise a sample. Later passes validate every record that they deliver. A label that violates `rule` is
 * SL_INVALID, naming the record and the layer. Ends any pass. */
sl_status sl_loader_require_labels(sl_loader *loader, const sl_label_rule *rule, sl_error *err);

/* Hints how many batches will be read. At two epochs or more, the cache fills during the first. */
void sl_loader_hint_batch_count(sl_loader *loader, uint64_t batches);

#define SL_UNBOUNDED UINT64_MAX

/* Ends any earlier pass, and starts one over `count` records (or SL_UNBOUNDED) from `position`, which counts
 * the records of all ranks from the start of the stream. For sequences it counts their streams for each
 * batch. */
sl_status sl_loader_start(sl_loader *loader, uint64_t position, uint64_t count, sl_error *err);

typedef struct sl_batch {
    /* [batch_size][height][width][channels]. One of the two is NULL. */
    const float *images;
    const uint8_t *bytes;
    /* [batch_size] or, for detection, [batch_size][max_boxes][SL_BOX_VALUES] as train/ir/detection.h
     * describes, with each image's unused rows last. */
    const float *labels;
    const sl_frame *frames;  /* [batch_size] */
    const uint64_t *records; /* [batch_size] indices into the store. */
    /* Below batch_size only at the end of a bounded pass. The rows past it repeat the first ones, so they
     * are safe to compute on. */
    int count;
    uint64_t position; /* Of the first record. */
    /* NULL for images. Otherwise the only other fields set are `records` (the latest of each stream), `count`
     * and `position`. */
    const sl_packed_batch *packed;
} sl_batch;

/* Waits for the next batch, which stays valid until the next start, next, require_labels or close.
 *
 * Returns SL_END after a bounded pass. A bad record fails the batch that holds it and no earlier one; after
 * that, every call of this pass returns the same error. */
sl_status sl_loader_next(sl_loader *loader, const sl_batch **batch, sl_error *err);

/* Transfers ownership of the latest batch's floats, at most once. Release them to *pool. */
sl_status sl_loader_detach_images(sl_loader *loader, float **images, sl_buffer_pool **pool, sl_error *err);

/* Valid until the loader is closed. */
const sl_transform *sl_loader_get_transform(const sl_loader *loader);

/* NULL unless the loader reads sequences. */
sl_packer *sl_loader_get_packer(const sl_loader *loader);

/* A record's key, made printable, for messages. */
sl_short_text sl_loader_get_key(const sl_loader *loader, uint64_t record);

/* The time spent inside sl_loader_next() since the loader was opened. */
double sl_loader_get_wait_seconds(const sl_loader *loader);

#endif
