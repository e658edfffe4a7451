/* A Caffe net on a device: its layers lowered to one program, and its parameters in flat buffers. */
#ifndef SL_MODEL_NET_H
#define SL_MODEL_NET_H

#include "formats/caffe/document.h"
#include "formats/caffe/schema/net.pb-c.h"
#include "train/backend/backend.h"
#include "train/comm/comm.h"
#include "train/layers/shape.h"
#include "train/passes/passes.h"

typedef struct sl_net sl_net;

/* The device memory that a net requested. */
typedef struct sl_net_footprint {
    size_t weight_bytes; /* Gradients need the same amount. */
    size_t arena_bytes;  /* 0 if opening failed before memory planning. */
    int batch_size;      /* Of its first input. */
} sl_net_footprint;

typedef struct sl_net_options {
    sl_device *device;
    Caffe__Phase phase;
    const Caffe__NetState *state; /* Levels and stages on top of the net's own. May be NULL. */
    bool backward;                /* A net without a loss gets ones as the gradients of its outputs. */
    bool hosted;    /* The API caller may add a backward pass later, and supplies the output gradients. */
    uint64_t seed;  /* For the fillers. */
    int batch_size; /* If not 0, replaces the first axis of Input layers. */
    const sl_net *share;         /* Layers with matching names share its parameters. Must outlive this net. */
    bool quiet;                  /* Suppresses warnings about the definition, as for a second net from it. */
    unsigned skipped_passes;     /* sl_pass bits. */
    sl_net_footprint *footprint; /* If not NULL, is filled in even if opening fails. */
    /* If not NULL, the batch is this rank's shard of a global batch. The mean of the ranks' gradients is then
     * the global gradient, and starting a forward pass and reading the loss are collective calls. */
    sl_comm *comm;
    /* Called once per data layer, in order: the net itself never opens data. */
    sl_status (*describe_data)(void *context, const Caffe__LayerParameter *layer, sl_batch_shape *shape,
                               sl_error *err);
    void *context;
} sl_net_options;

/* `definition` belongs to `document`, which gives errors their source locations and must outlive the net. */
sl_status sl_net_open(const sl_document *document, const Caffe__NetParameter *definition,
                      const sl_net_options *options, sl_net **net, sl_error *err);
void sl_net_close(sl_net *net);

/* A top of a data or Input layer. */
typedef struct sl_net_input {
    const char *name;
    const Caffe__LayerParameter *layer;
    int top; /* Of a data layer: 0 for the images, 1 for the labels. */
    sl_shape shape;
    bool is_sharded; /* Each of several ranks has its own records. */
    /* For labels: the minimum class count of the layers that read them, and that layer; otherwise 0. */
    int classes;
    const Caffe__LayerParameter *classifier;
    bool has_ignored_label; /* All such layers skip `ignored_label`. */
    int ignored_label;
    /* For boxes that a MultiBoxLoss reads, which is then the classifier: its settings, and its priors if they
     * are constant. Otherwise zeros. */
    sl_multibox multibox;
    const float *priors;
} sl_net_input;

/* A blob that no layer reads, or one with a loss weight. */
typedef struct sl_net_output {
    const char *name;
    sl_shape shape;
    float loss_weight;
    const Caffe__LayerParameter *layer;
    /* If not 0, this rank has this many chunks of the values, interleaved with those of the other ranks. */
    size_t shard_chunks;
    bool is_count_normalized; /* A mean over the labels, or other terms, that are not ignored. */
} sl_net_output;

/* A distinct parameter blob, in the order of a solver state's history. */
typedef struct sl_net_parameter {
    const Caffe__LayerParameter *layer; /* The first layer that uses it. */
    sl_shape shape;
    bool channels_last; /* In memory, axis 1 comes last. */
    size_t offset;      /* In floats, from the start of a flat buffer. */
    float lr_mult, decay_mult;
} sl_net_parameter;

/* A range of the flat gradients, in floats, that is final before the op `end_op`. */
typedef struct sl_net_bucket {
    size_t offset, count, end_op;
} sl_net_bucket;

typedef struct sl_net_info {
    const char *name;
    const Caffe__LayerParameter *const *layers; /* The layers that the NetState includes. */
    const sl_net_input *inputs;
    const sl_net_output *outputs; /* Sorted by name, as Caffe logs them. */
    const sl_net_parameter *parameters;
    size_t layer_count, input_count, output_count, parameter_count;
    /* Flat buffers in device memory, of the parameters that this net owns. Gaps and the gradients of
     * frozen parameters stay zero. Gradients are NULL without a backward pass. */
    float *weights, *gradients;
    size_t flat_count;
    /* The buffers start with the trainable parameters, followed by the running statistics that a pass
     * updates. */
    size_t trained_count, statistics_count;
    /* Multi-rank only: the trainable range, in the order in which the backward pass completes it. */
    const sl_net_bucket *buckets;
    size_t bucket_count;
    sl_rank_info rank_info;
    bool is_stateful; /* Keeps recurrent state between batches. */
    size_t arena_bytes;
} sl_net_info;

const sl_net_info *sl_net_get_info(const sl_net *net);

/* Hashes the constants that layers computed or read from files during lowering. */
uint64_t sl_net_hash_constants(const sl_net *net);

/* Inputs keep their values until they are set again. Four-axis inputs are [n][h][w][c]. */
void sl_net_set_input(sl_net *net, size_t input, const float *values);
/* For a device that has upload_bytes. The input's size replaces `batch.count`. */
void sl_net_set_input_bytes(sl_net *net, size_t input, sl_byte_batch batch);

/* Enqueues a forward pass and records a device event. `random_key` seeds dropout. */
sl_status sl_net_start_forward(sl_net *net, uint64_t random_key, sl_error *err);
/* The weighted sum of the losses. Waits for the forward pass, but not for a backward pass queued since. */
sl_status sl_net_read_loss(sl_net *net, float *loss, sl_error *err);
/* sl_net_start_forward() followed by sl_net_read_loss(). */
sl_status sl_net_forward(sl_net *net, uint64_t random_key, float *loss, sl_error *err);
/* Once after each forward pass. Overwrites the gradients. */
sl_status sl_net_backward(sl_net *net, sl_error *err);
/* The backward pass in segments: call it for each bucket in order. Later segments do not access the
 * bucket. */
sl_status sl_net_backward_bucket(sl_net *net, size_t bucket, sl_error *err);
/* Values are in Caffe's layout. Waits as sl_net_read_loss() does; with several ranks, call that first. */
sl_status sl_net_read_output(sl_net *net, size_t output, float *values, sl_error *err);
/* After a backward pass of a net with force_backward. Zeros if the loss does not depend on the input. */
sl_status sl_net_read_input_gradient(sl_net *net, size_t input, float *values, sl_error *err);

/* Runs both passes op by op, and adds each layer's seconds to forward[layer] and backward[layer]. */
sl_status sl_net_profile(sl_net *net, double *forward, double *backward, sl_error *err);

/* Reruns the last forward pass and finds the first layer with a non-finite parameter or output. *layer is
 * NULL if there is none. */
sl_status sl_net_find_divergence(sl_net *net, const Caffe__LayerParameter **layer, sl_error *err);

/* Copies one parameter between Caffe's layout on the host and any flat buffer, such as optimizer history. */
sl_status sl_net_read_parameter(const sl_net *net, size_t parameter, const float *flat, float *values,
                                sl_error *err);
sl_status sl_net_write_parameter(const sl_net *net, size_t parameter, float *flat, const float *values,
                                 sl_error *err);

/* Loads a .caffemodel by layer name, and logs the layers with parameters that it did not load. A file that
 * matches no layer is an error. Duplicate layer names are resolved as layer_matching.h describes. */
sl_status sl_net_load_weights(sl_net *net, const char *path, sl_error *err);
/* The same, from a parsed document. */
sl_status sl_net_load_weights_document(sl_net *net, const sl_document *file, sl_error *err);
/* For inference: fails if a layer still has its initial weights. `paths` is for the message. */
sl_status sl_net_require_loaded_weights(const sl_net *net, const char *paths, sl_error *err);
/* Writes a .caffemodel atomically, without timestamps or paths. `description` may be NULL. Returns
 * SL_DIVERGED, naming the layer, if a weight is not finite. */
sl_status sl_net_save_weights(const sl_net *net, const Caffe__ModelDescription *description, const char *path,
                              sl_error *err);

#endif
