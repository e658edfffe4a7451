/* The context in which a layer type lowers one Caffe layer to ops. It touches no data and knows no device.
 *
 * docs/architecture.md shows how to add a type. */
#ifndef SL_LAYERS_LAYER_H
#define SL_LAYERS_LAYER_H

#include "common/base/arena.h"
#include "formats/caffe/document.h"
#include "formats/caffe/schema/net.pb-c.h"
#include "train/layers/view.h"

typedef struct sl_parameter_request {
    sl_shape shape;
    bool channels_last;
    const Caffe__FillerParameter *filler; /* If NULL, every value starts as `value`. */
    float value;
    bool statistic; /* A running statistic: the layer updates it, never the solver. */
} sl_parameter_request;

/* The batch axis of a blob, which in Caffe's layout is [segments][records][the rest]. All zeros for a blob
 * without one. */
typedef struct sl_batch_axis {
    int records, axis;
    size_t segments;
} sl_batch_axis;

/* How the per-rank values of a top that reduces over the batch combine into the global value. */
typedef enum sl_reduction_kind {
    SL_NO_REDUCTION,
    SL_REDUCE_SUM,
    SL_REDUCE_MEAN,
    SL_REDUCE_WEIGHTED_MEAN
} sl_reduction_kind;

typedef struct sl_batch_reduction {
    sl_reduction_kind kind;
    sl_tensor counts; /* For SL_REDUCE_WEIGHTED_MEAN: each value is a sum divided by max(its count, 1). */
} sl_batch_reduction;

typedef struct sl_layer sl_layer;

/* The callbacks by which a layer accesses its net. */
typedef struct sl_layer_host {
    /* Declares the layer's next parameter blob, in the order of Caffe's files. */
    sl_status (*add_parameter)(sl_layer *layer, sl_parameter_request request, sl_tensor *tensor,
                               sl_error *err);
    sl_status (*describe_data)(sl_layer *layer, sl_batch_shape *shape, sl_error *err);
    /* Declares that a bottom holds labels, so that the data can be validated before a run. */
    void (*expect_labels)(sl_layer *layer, size_t bottom, const sl_class_scores *classes);
    /* Likewise for boxes. `priors` are the values of that bottom, or NULL if they are not constant. */
    void (*expect_boxes)(sl_layer *layer, size_t bottom, const sl_multibox *multibox, const float *priors);
    /* Creates a constant tensor. The caller fills in *values. */
    sl_status (*add_constant)(sl_layer *layer, size_t count, sl_tensor *tensor, float **values,
                              sl_error *err);
    /* The values of a constant tensor, or NULL for any other. */
    const float *(*get_constant_values)(const sl_layer *layer, sl_tensor tensor);
} sl_layer_host;

struct sl_layer {
    const sl_document *document;
    const Caffe__LayerParameter *definition;
    /* A copy of the definition in which the *_param blocks that the type reads are never NULL. */
    Caffe__LayerParameter settings;
    bool training;
    bool quiet;                 /* Its warnings have already been logged. */
    int batch_size;             /* If not 0, replaces the first axis of an Input layer. */
    int64_t defined_batch_size; /* As defined in the net's first layer, if that is a data layer. */
    sl_graph *graph;
    sl_tensor random_key;
    const sl_view *bottoms;
    sl_view *tops; /* For the type to fill. */
    size_t bottom_count, top_count;
    /* After a Filter layer, only the first rows along axis 0 are valid, and the rest are zeros. This then
     * holds each valid row's index, and -1 for the rest. */
    sl_tensor valid_rows;
    int rank, ranks;          /* The batch is shard `rank` of `ranks` equal shards of the global batch. */
    sl_batch_axis batch_axis; /* Of the first bottom that has one... */
    size_t batched_bottom;    /* ...which is this one. */
    sl_batch_reduction
        reductions[2]; /* For the type to set, if one of its first two tops reduces over the batch. */
    sl_arena *memory;  /* Lasts as long as the net. */
    const sl_layer_host *host;
    void *net; /* Owned by the host. */
};

static inline const char *sl_layer_get_name(const Caffe__LayerParameter *definition)
{
    return definition->name ? definition->name : "";
}

/* Need not check the graph: the caller does. */
typedef sl_status sl_lower(sl_layer *layer, sl_error *err);

/* Prefixes the message with "net.prototxt:12:3: layer 'conv1': ". The source location is that of `field` in
 * `message`, or else the layer's. Either may be NULL; a NULL message means the layer. */
void sl_layer_prefix_error(const sl_layer *layer, const void *message, const char *field, sl_error *err);
#define sl_layer_fail(layer, message, field, err, status, ...)                                               \
    (sl_error_set(err, __VA_ARGS__), sl_layer_prefix_error(layer, message, field, err), (status))
#define sl_layer_fail_invalid(layer, message, field, err, ...)                                               \
    sl_layer_fail(layer, message, field, err, SL_INVALID, __VA_ARGS__)

/* Logs a warning, with the same prefix. */
void sl_layer_warn(const sl_layer *layer, const void *message, const char *field, const char *text);

/* Checks that a field's value is within [min, max]. */
sl_status sl_layer_read_int(const sl_layer *layer, const void *message, const char *field, int64_t value,
                            int min, int max, int *number, sl_error *err);
/* The axis of the first bottom that the field "axis" names; negative values count from the end. */
sl_status sl_layer_read_axis(const sl_layer *layer, const void *message, int value, int *axis, sl_error *err);
/* Fails if the shape is empty or too large. `what` is, say, "a parameter blob". */
sl_status sl_layer_check_size(const sl_layer *layer, const char *description, const sl_shape *shape,
                              sl_error *err);
/* Reads a BlobShape. Unless it is 0, `batch_size` replaces the first axis. */
sl_status sl_layer_read_shape(const sl_layer *layer, const Caffe__BlobShape *blob_shape, int batch_size,
                              sl_shape *shape, sl_error *err);
/* Makes a top an input of the net. */
sl_status sl_layer_add_input(sl_layer *layer, size_t top, sl_shape shape, sl_error *err);
/* Gets a bottom, which must have four axes, in the channels-last layout. */
sl_status sl_layer_get_nhwc_bottom(const sl_layer *layer, size_t bottom, sl_view *images, sl_error *err);

/* All the bottoms must have the shape of the first. */
sl_status sl_layer_check_same_shapes(const sl_layer *layer, sl_error *err);

/* A bottom's tensor in Caffe's layout. */
sl_tensor sl_layer_get_nchw_bottom(const sl_layer *layer, size_t bottom);
/* Zeroes the rows that a Filter layer has dropped, if any. */
sl_tensor sl_layer_mask_rows(const sl_layer *layer, sl_tensor rows);

/* Infers the batch axis of a top that the type has filled. */
sl_batch_axis sl_layer_infer_batch_axis(const sl_layer *layer, size_t top);
/* Declares that the first top is a sum over the batch, divided by the sizes of the first `axes` axes. */
void sl_layer_set_reduction(sl_layer *layer, int axes);
/* The offset of this rank's `segment`, of `length` values, in the global batch's blob. */
uint64_t sl_layer_get_global_offset(const sl_layer *layer, size_t segment, size_t length);

/* Sets `pointer` to `count` zeroed items from layer->memory, or returns from the caller. */
#define SL_LAYER_ALLOC(layer, pointer, count, err)                                                           \
    do {                                                                                                     \
        (pointer) = sl_arena_alloc((layer)->memory, count, sizeof *(pointer));                               \
        if (!(pointer))                                                                                      \
            return sl_fail_memory(err);                                                                      \
    } while (0)

#endif
