/* Loader state, which loader.c sets up and epoch.c runs. */
#ifndef SL_LOADER_INTERNAL_H
#define SL_LOADER_INTERNAL_H

#include "train/loader/output_layout.h"
#include "train/loader/prefetch.h"
#include "train/loader/presize.h"
#include "train/loader/source.h"

enum { SL_MAX_RING_SLOTS = 8 };

/* Per-worker scratch, aligned to avoid false sharing. */
typedef struct sl_loader_worker {
    alignas(128) sl_source_record record;
    sl_transform_scratch transform;
    sl_presize_scratch presize;
    float *interleaved; /* One image before the layout conversion, if there is one. */
    size_t interleaved_capacity;
} sl_loader_worker;

struct sl_loader {
    sl_loader_info info;
    sl_loader_shape shape;
    uint64_t epoch_records;                      /* Of this rank. */
    sl_document *document;                       /* If the loader owns it. */
    const Caffe__ImageDataParameter *image_data; /* NULL for other layers. */
    sl_store *store;
    sl_order order;
    uint64_t rank, ranks;
    sl_transform transform;
    sl_output_layout output_layout;
    sl_label_rule label_rule;
    sl_image_cache *cache;  /* May be NULL. */
    sl_image_shape presize; /* Zeros unless an ImageData layer resizes. */
    sl_packer *packer;      /* For sequences, which need no transform, ring or thread. */

    sl_prefetch_plan plan;
    size_t image_values, label_floats, rows_per_part;
    /* The ring buffer: batch_size rows per slot. */
    void *images[SL_MAX_RING_SLOTS]; /* Floats or bytes, acquired from `buffer_pool`. */
    sl_buffer_pool *buffer_pool;
    float *labels;
    uint64_t *records;
    sl_frame *frames;
    sl_loader_worker *scratch;

    sl_prefetch *prefetch;
    uint64_t first_position, count, delivered;
    sl_batch batch;
    int slot; /* Of that batch. */
    double wait_seconds;
};

/* Chooses the ring size and the thread count. `decodes` means that records hold encoded images. */
void sl_loader_plan_prefetch(sl_loader *loader, const sl_loader_options *options, bool decodes);
void sl_loader_end_pass(sl_loader *loader);
void sl_loader_free_ring(sl_loader *loader);

#endif
