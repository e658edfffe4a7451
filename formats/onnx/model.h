/* ONNX graph builder, for opset 13.
 *
 * Errors are sticky: after a failure every call does nothing and returns SL_ONNX_NONE, and sl_onnx_write()
 * reports it. Zero-initialized means an empty model. It borrows every string passed to it. */
#ifndef SL_ONNX_MODEL_H
#define SL_ONNX_MODEL_H

#include "common/base/arena.h"
#include "common/base/buffer.h"

enum { SL_ONNX_MAX_AXES = 12, SL_ONNX_DYNAMIC_DIM = -1 };

typedef struct sl_onnx_dims {
    int axes;
    int64_t sizes[SL_ONNX_MAX_AXES];
} sl_onnx_dims;

#define SL_ONNX_DIMS(...) ((sl_onnx_dims){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* The values of TensorProto.DataType. */
typedef enum sl_onnx_type { SL_ONNX_FLOAT = 1, SL_ONNX_INT64 = 7 } sl_onnx_type;

typedef size_t sl_onnx_value;
#define SL_ONNX_NONE 0

typedef struct sl_onnx {
    const char *scope; /* The name prefix of subsequent values. */
    struct sl_onnx_item *items;
    size_t item_count, item_capacity;
    uint64_t constant_bytes;
    struct Onnx__MetadataEntry **metadata;
    size_t metadata_count;
    sl_arena arena;
    sl_status status;
} sl_onnx;

/* Both are float tensors. A dynamic dimension is named `symbol`, unless that is NULL. An empty or duplicate
 * name gets a numeric suffix, and in one that is not UTF-8, non-ASCII bytes become \xNN. */
sl_onnx_value sl_onnx_add_input(sl_onnx *model, const char *name, sl_onnx_dims dims, const char *symbol);
void sl_onnx_add_output(sl_onnx *model, sl_onnx_value value, const char *name, sl_onnx_dims dims,
                        const char *symbol);

/* Adds a zeroed constant for the caller to fill. *values is NULL after a failure. */
sl_onnx_value sl_onnx_add_zeros(sl_onnx *model, sl_onnx_dims dims, float **values);
/* These copy the values. */
sl_onnx_value sl_onnx_add_floats(sl_onnx *model, sl_onnx_dims dims, const float *values);
sl_onnx_value sl_onnx_add_integers(sl_onnx *model, sl_onnx_dims dims, const int64_t *values);
/* Scalar constants. */
sl_onnx_value sl_onnx_add_float(sl_onnx *model, float value);
sl_onnx_value sl_onnx_add_integer(sl_onnx *model, int64_t value);
/* A 1-D constant, as operators take for shapes and axes. */
sl_onnx_value sl_onnx_add_list(sl_onnx *model, sl_onnx_dims list);

/* Appends a node, and returns its first output. SL_ONNX_NONE omits an optional input. */
sl_onnx_value sl_onnx_add_node(sl_onnx *model, const char *op_type, const sl_onnx_value *inputs,
                               size_t count);
#define SL_ONNX_NODE(model, type, ...)                                                                       \
    sl_onnx_add_node(model, type, (sl_onnx_value[]){__VA_ARGS__}, SL_COUNT(((sl_onnx_value[]){__VA_ARGS__})))
/* Adds a second output to the node that was just appended. */
sl_onnx_value sl_onnx_add_second_result(sl_onnx *model);

/* These set an attribute of the node that produces `value`, and return `value`. */
sl_onnx_value sl_onnx_set_integer(sl_onnx *model, sl_onnx_value value, const char *name, int64_t integer);
sl_onnx_value sl_onnx_set_float(sl_onnx *model, sl_onnx_value value, const char *name, float number);
sl_onnx_value sl_onnx_set_list(sl_onnx *model, sl_onnx_value value, const char *name, sl_onnx_dims list);

void sl_onnx_add_metadata(sl_onnx *model, const char *key, const char *text);

/* Writes atomically, with dead nodes eliminated. SL_INVALID if it exceeds protobuf's 2 GiB limit. */
sl_status sl_onnx_write(sl_onnx *model, const char *name, const char *path, sl_error *err);
void sl_onnx_free(sl_onnx *model);

#endif
