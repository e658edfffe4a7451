/* Internal representation of an ONNX model, shared by the builder and the serializer. */
#ifndef SL_ONNX_GRAPH_IR_H
#define SL_ONNX_GRAPH_IR_H

#include "formats/onnx/model.h"
#include "formats/onnx/schema/onnx.pb-c.h"

#define SL_ONNX_MAX_BYTES INT32_MAX

/* Starts the designated initializer of a message. The schema has no defaults, so the other fields are zero.
 */
#define SL_ONNX_MESSAGE(name) .base = PROTOBUF_C_MESSAGE_INIT(&onnx__##name##__descriptor)

typedef enum sl_onnx_item_kind {
    SL_ONNX_INPUT,
    SL_ONNX_CONSTANT,
    SL_ONNX_RESULT,
    SL_ONNX_SECOND_RESULT, /* Of the preceding item. */
    SL_ONNX_OUTPUT,        /* The result of an Identity node. */
} sl_onnx_item_kind;

/* A value and its producer. Value v is items[v - 1]. */
typedef struct sl_onnx_item {
    sl_onnx_item_kind kind;
    const char *name; /* Of an input or output; otherwise the scope, until the model is written. */
    bool live;

    const sl_onnx_value *inputs;
    size_t input_count;

    /* The names in these messages are set when the model is written. */
    Onnx__NodeProto node; /* If it has an op_type. */
    const char *output_names[2];
    union {
        Onnx__TensorProto tensor;        /* Of a constant. */
        Onnx__ValueInfoProto value_info; /* Of an input or output. */
    };
} sl_onnx_item;

#endif
