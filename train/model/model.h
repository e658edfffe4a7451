/* A net together with the loaders that feed it. */
#ifndef SL_MODEL_MODEL_H
#define SL_MODEL_MODEL_H

#include "train/comm/process_group.h"
#include "train/loader/loader.h"
#include "train/model/net.h"

enum { SL_DEFAULT_SEED = 1, SL_CLASSES_FROM_DATA = -1, SL_MAX_MODEL_CLASSES = 1 << 24 };

typedef struct sl_net_source {
    const sl_document *document;
    const Caffe__NetParameter *definition;
    const Caffe__NetState *state; /* May be NULL. */
} sl_net_source;

/* The host application that drives a model through shardline.h. It fills the Input and MemoryData layers. */
typedef struct sl_host {
    sl_status (*before_fetch)(struct sl_host *host,
                              sl_error *err); /* May be NULL. Its error fails the fetch. */
} sl_host;

/* Everything that the pointers reference must outlive the model. */
typedef struct sl_model_options {
    sl_net_source source;
    sl_device *device;
    sl_process_group *group; /* The ranks that split every batch. May be NULL. */
    Caffe__Phase phase;
    bool backward, shuffle;
    uint64_t seed;
    int batch_size;   /* If not 0, replaces the net's. */
    const char *data; /* If not NULL, replaces the source of the net's one data layer. */
    /* If not 0, the classification heads are resized to this count, or to the data's for
     * SL_CLASSES_FROM_DATA. This modifies the definition. */
    int classes;
    int channels;         /* If not 0, images are converted to this many. */
    uint64_t cache_bytes; /* For decoded images. */
    const sl_net *share;  /* May be NULL. */
    sl_host *host;        /* May be NULL. */
    bool float_batches;   /* Upload floats even if the device accepts bytes. */
    /* For out-of-memory advice: the optimizer's history buffer count, and the solver's iter_size or 0. */
    int history_count, iter_size;
    /* For timing: Input layers, and data layers whose source is absent, get random values. */
    bool synthetic_data;
    sl_batch_shape synthetic_shape; /* If it has channels, synthetic data replaces even existing data. */
} sl_model_options;

typedef struct sl_feed {
    const Caffe__LayerParameter *layer;
    sl_batch_shape shape;
    sl_loader *loader;     /* NULL if the data is synthetic. */
    const sl_batch *batch; /* The last batch fetched. */
} sl_feed;

/* The source of one net input's values. */
typedef struct sl_input_source {
    bool from_host;
    float *synthetic_values; /* NULL if a loader supplies the values, or `synthetic_bytes` does. */
    const Caffe__FillerParameter
        *filler; /* For DummyData: refills `synthetic_values` for each forward pass. */
    uint8_t *synthetic_bytes;
    /* For inputs that are uploaded as bytes, as in sl_byte_batch. Otherwise zero. */
    float *mean;
    size_t period;
    float scale;
} sl_input_source;

/* Callers only read these fields. */
typedef struct sl_model {
    sl_model_options options;
    sl_net *net;
    int classes;    /* The retargeted class count, or 0. */
    sl_feed *feeds; /* One per data layer, except DummyData and those that the host fills. */
    size_t feed_count, feed_capacity;
    sl_input_source *input_sources; /* By input. */
    sl_net_footprint footprint;
} sl_model;

/* Opens the data, and checks its labels against the net. */
sl_status sl_model_open(const sl_model_options *options, sl_model **model, sl_error *err);
/* Accepts NULL. */
void sl_model_close(sl_model *model);

/* Returns the first feed's loader, or NULL if the net generates all its data. */
static inline sl_loader *sl_model_get_loader(const sl_model *model)
{
    return model->feed_count ? model->feeds->loader : nullptr;
}

/* The batch size of one feed, summed over all ranks. */
static inline uint64_t sl_model_get_global_batch_size(const sl_model *model, size_t feed)
{
    return (uint64_t)model->feeds[feed].shape.batch *
           (uint64_t)sl_process_group_get_size(model->options.group);
}

/* Fails if there is none. */
sl_status sl_model_require_loader(const sl_model *model, sl_error *err);

/* Opens a second, forward-only net that shares the parameters, for another batch size. Close it before the
 * model. */
sl_status sl_model_open_shared_net(const sl_model *model, int batch_size, sl_net **shared_net, sl_error *err);

/* Changes the order and augmentation of later passes. */
void sl_model_reseed(sl_model *model, uint64_t seed, bool shuffle);
/* See sl_loader_hint_batch_count(). */
void sl_model_expect_batches(sl_model *model, uint64_t batches);
/* Starts a pass over `count` records (or SL_UNBOUNDED), from each feed's position or, given NULL, from 0. */
sl_status sl_model_start_loaders(sl_model *model, const uint64_t *positions, uint64_t count, sl_error *err);
/* Waits for each feed's next batch. SL_END after a bounded pass. */
sl_status sl_model_fetch_batch(sl_model *model, sl_error *err);
/* Enqueues a forward pass of `net`, the model's own or a shared net, on the fetched batches. */
sl_status sl_model_start_forward(const sl_model *model, sl_net *net, uint64_t random_key, sl_error *err);

/* The time spent in sl_model_fetch_batch() so far. */
double sl_model_get_data_wait_seconds(const sl_model *model);

/* Loads each of a comma-separated list of .caffemodel files in order. If `referrer_path` is not NULL, the
 * list came from that file and the paths are resolved with sl_resolve_path(). */
sl_status sl_model_load_weights(sl_model *model, const char *list, const char *referrer_path, sl_error *err);

#endif
