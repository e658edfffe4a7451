/* Private types and functions of train/model. */
#ifndef SL_MODEL_INTERNAL_H
#define SL_MODEL_INTERNAL_H

#include "train/layers/layer.h"
#include "train/model/layer_matching.h"
#include "train/model/net.h"
#include "train/runtime/program.h"

/* One top blob. An in-place layer creates a new one with the same name. */
typedef struct sl_net_blob {
    const char *name;
    sl_view view;
    sl_tensor live_rows; /* See sl_layer. */
    sl_batch_axis batching;
    bool is_count_normalized; /* As in sl_net_output. */
    float loss_weight;
    const Caffe__LayerParameter *layer;
    bool has_consumer;
    sl_net_input *input;        /* NULL unless it is a net input. */
    struct sl_net_blob *origin; /* The blob before any in-place layer; may be itself. */
    bool kept, gradient_kept;
    bool seeded;    /* The caller supplies its gradient... */
    sl_tensor seed; /* ...in this tensor. */
} sl_net_blob;

/* One set of parameter values, however many layers use it. */
typedef struct sl_net_weights {
    sl_net_parameter info;
    sl_parameter_request request; /* Of the first layer that uses it. */
    size_t index;                 /* Index among that layer's blobs. */
    size_t duplicate_index;       /* Count of earlier layers with parameters and that layer's name. */
    bool has_lr_mult, has_decay_mult;
    sl_tensor tensor;
    float *values;  /* In device memory. */
    bool is_shared; /* Owned by options.share. */
    bool is_loaded; /* From a weights file. */
    struct sl_net_weights *next;
} sl_net_weights;

/* One of a layer's parameter blobs. `shape` is the layer's own, which may differ with permissive sharing. */
typedef struct sl_net_parameter_use {
    sl_net_weights *weights;
    sl_shape shape;
} sl_net_parameter_use;

typedef struct sl_net_layer {
    const Caffe__LayerParameter *definition;
    sl_net_parameter_use *uses;
    size_t use_count, use_capacity;
    size_t duplicate_index;   /* Count of earlier layers with parameters and this name. */
    const void *shared_layer; /* The matching sl_net_layer in options.share, or NULL. */
} sl_net_layer;

typedef struct sl_net_constant {
    sl_tensor tensor;
    float *values;
    struct sl_net_constant *next;
} sl_net_constant;

/* A reduction over a batch that is split across ranks. */
typedef struct sl_net_reduction {
    sl_batch_reduction spec;
    sl_tensor tensor, factors;
    size_t count;
    float *values, *counts, *factor_values; /* Host memory. `values` is global after the all-reduce. */
    size_t ready_op, first_use_op;          /* Op indices. */
    size_t sync_op; /* The all-reduce runs before this op, or with the loss if SL_SYNC_WITH_LOSS. */
    struct sl_net_reduction *next;
} sl_net_reduction;

#define SL_SYNC_WITH_LOSS SIZE_MAX

struct sl_net {
    sl_net_info info;
    const sl_document *document;
    const Caffe__NetParameter *definition;
    sl_net_options options;
    sl_arena arena; /* Owns everything that the pointers below reference, except `uses` and the program. */
    sl_graph graph;
    sl_graph lowered; /* A copy in the arena, made before any graph pass. */
    sl_program *program;
    sl_tensor random_key;
    float *losses; /* Host buffer, large enough for any output with a loss weight. */

    sl_net_layer *layers; /* Parallel to info.layers. */
    sl_net_blob *blobs;
    size_t blob_count;
    sl_net_input *inputs;
    sl_view *input_views, *output_views; /* Parallel to info.inputs and info.outputs. */
    sl_net_weights *first_weights, *last_weights;
    sl_net_constant *constants;
    sl_net_reduction *reductions;
    double *reduction_buffer; /* All-reduce buffer for `reductions`. */
    sl_string_map blobs_by_name, weights_by_name;
    sl_string_map layers_by_name; /* The last layer with parameters for each name. */
    sl_layer_matcher shared_layer_matcher;
    bool has_run, warned_duplicate_name, warned_statistics_lr;
};

/* Allocates `count` zeroed elements in the net's arena, or returns an error from the caller. */
#define SL_NET_ALLOC(net, pointer, count, err)                                                               \
    do {                                                                                                     \
        (pointer) = sl_arena_alloc(&(net)->arena, count, sizeof *(pointer));                                 \
        if (!(pointer))                                                                                      \
            return sl_fail_memory(err);                                                                      \
    } while (0)

/* The steps of opening a net, in order. */
sl_status sl_net_select_layers(sl_net *net, sl_error *err);
sl_status sl_net_match_shared_layers(sl_net *net, sl_error *err);
sl_status sl_net_lower_layers(sl_net *net, sl_error *err);
sl_status sl_net_allocate_parameters(sl_net *net, sl_error *err);
sl_status sl_net_fill_parameters(sl_net *net, sl_error *err);

/* Multi-rank only: the first is called during lowering, the others once the graph is final. */
sl_status sl_net_add_reduction(sl_layer *layer, size_t top, sl_error *err);
sl_status sl_net_plan_sync_points(sl_net *net, sl_error *err);
sl_status sl_net_plan_buckets(sl_net *net, sl_error *err);

/* Enqueues the forward pass, and all-reduces the reductions that later ops read. */
sl_status sl_net_run_forward(sl_net *net, sl_error *err);
/* All-reduces the remaining reductions, and sums *loss over the ranks. */
sl_status sl_net_all_reduce_loss(sl_net *net, double *loss, sl_error *err);
/* NULL if `tensor` is not a reduction. */
const sl_net_reduction *sl_net_find_reduction(const sl_net *net, sl_tensor tensor);

/* Returns "; did you mean 'conv1'?", or an empty string. */
sl_short_text sl_net_suggest_blob_name(const sl_net *net, const char *name);

/* Rebuilds the program from the lowered graph. Input values are preserved. */
sl_status sl_net_recompile(sl_net *net, sl_error *err);

/* During lowering: the `parameter` callback of sl_layer_host, and the validation after a layer has requested
 * all its parameters. */
sl_status sl_net_add_parameter(sl_layer *layer, sl_parameter_request request, sl_tensor *tensor,
                               sl_error *err);
sl_status sl_net_finish_parameters(sl_layer *layer, sl_error *err);

/* sl_download() or sl_download_after_event(). */
typedef sl_status sl_download_fn(sl_device *device, void *to, const void *from, size_t bytes, sl_error *err);
/* sl_upload() or sl_upload_parameters(). */
typedef void sl_upload_fn(sl_device *device, void *to, const void *from, size_t bytes);

/* Copies a blob between Caffe's layout on the host and its layout in device memory. */
sl_status sl_net_download(const sl_net *net, sl_download_fn *download, const sl_shape *shape,
                          bool channels_last, const float *from, float *to, sl_error *err);
/* Zeros if the tensor has no gradient. */
sl_status sl_net_download_gradient(const sl_net *net, const sl_view *view, float *values, sl_error *err);
sl_status sl_net_upload(const sl_net *net, sl_upload_fn *upload, const sl_shape *shape, bool channels_last,
                        const float *from, float *to, sl_error *err);

/* Initializes `weights` from `blob` or, if that is NULL, from its filler. */
sl_status sl_net_set_weights(const sl_net *net, const sl_net_weights *weights, const Caffe__BlobProto *blob,
                             sl_error *err);

#endif
