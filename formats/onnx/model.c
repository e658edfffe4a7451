#include "formats/onnx/model.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/graph_ir.h"

static void *allocate_array(sl_onnx *model, size_t count, size_t item_size)
{
    void *memory = model->status == SL_OK ? sl_arena_alloc(&model->arena, count, item_size) : nullptr;
    if (!memory && model->status == SL_OK)
        model->status = SL_NO_MEMORY;
    return memory;
}

static void *copy_array(sl_onnx *model, const void *items, size_t count, size_t item_size)
{
    void *copy = allocate_array(model, count, item_size);
    return copy ? memcpy(copy, items, count * item_size) : nullptr;
}

#define COPY(model, object) copy_array(model, &(object), 1, sizeof(object))

static sl_onnx_value append_item(sl_onnx *model, sl_onnx_item item)
{
    sl_error ignored;
    if (model->status == SL_OK)
        model->status = SL_RESERVE(model->items, model->item_capacity, model->item_count + 1, &ignored);
    if (model->status != SL_OK)
        return SL_ONNX_NONE;
    if (!item.name)
        item.name = model->scope ? model->scope : "";
    model->items[model->item_count++] = item;
    return model->item_count;
}

static sl_onnx_value append_node(sl_onnx *model, sl_onnx_item item, const char *op_type,
                                 const sl_onnx_value *inputs, size_t count)
{
    item.inputs = copy_array(model, inputs, count, sizeof *inputs);
    item.input_count = count;
    item.node = (Onnx__NodeProto){SL_ONNX_MESSAGE(node_proto), .op_type = op_type, .n_input = count,
                                  .input = allocate_array(model, count, sizeof(const char *))};
    return append_item(model, item);
}

static Onnx__ValueInfoProto create_value_info(sl_onnx *model, sl_onnx_dims dims, const char *symbol)
{
    Onnx__TensorShapeProto shape = {SL_ONNX_MESSAGE(tensor_shape_proto),
                                    .dim = allocate_array(model, dims.axes, sizeof(Onnx__Dimension *))};
    for (int axis = 0; shape.dim && axis < dims.axes; axis++) {
        bool fixed = dims.sizes[axis] != SL_ONNX_DYNAMIC_DIM;
        Onnx__Dimension dimension = {SL_ONNX_MESSAGE(dimension), .has_dim_value = fixed,
                                     .dim_value = dims.sizes[axis], .dim_param = fixed ? nullptr : symbol};
        shape.dim[shape.n_dim++] = COPY(model, dimension);
    }
    Onnx__TensorType tensor = {SL_ONNX_MESSAGE(tensor_type), .elem_type = SL_ONNX_FLOAT,
                               .shape = COPY(model, shape)};
    Onnx__TypeProto op_type = {SL_ONNX_MESSAGE(type_proto), .tensor_type = COPY(model, tensor)};
    return (Onnx__ValueInfoProto){SL_ONNX_MESSAGE(value_info_proto), .type = COPY(model, op_type)};
}

sl_onnx_value sl_onnx_add_input(sl_onnx *model, const char *name, sl_onnx_dims dims, const char *symbol)
{
    return append_item(
        model, (sl_onnx_item){SL_ONNX_INPUT, name, .value_info = create_value_info(model, dims, symbol)});
}

void sl_onnx_add_output(sl_onnx *model, sl_onnx_value value, const char *name, sl_onnx_dims dims,
                        const char *symbol)
{
    sl_onnx_item item = {SL_ONNX_OUTPUT, name, .value_info = create_value_info(model, dims, symbol)};
    append_node(model, item, "Identity", &value, 1);
}

/* Copies `values` unless that is NULL. An oversized model fails before the memory is allocated. */
static sl_onnx_value append_constant(sl_onnx *model, sl_onnx_type element_type, sl_onnx_dims dims,
                                     const void *values)
{
    size_t bytes = element_type == SL_ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    bool fits = true;
    for (int axis = 0; axis < dims.axes; axis++)
        fits &= !ckd_mul(&bytes, bytes, dims.sizes[axis]);
    if (model->status == SL_OK && (!fits || bytes > SL_ONNX_MAX_BYTES - model->constant_bytes))
        model->status = SL_INVALID;
    uint8_t *content = allocate_array(model, bytes, 1);
    if (!content)
        return SL_ONNX_NONE;
    model->constant_bytes += bytes;
    if (values)
        memcpy(content, values, bytes);
    Onnx__TensorProto tensor = {SL_ONNX_MESSAGE(tensor_proto), .n_dims = dims.axes,
                                .dims = copy_array(model, dims.sizes, dims.axes, sizeof *dims.sizes),
                                .data_type = element_type, .raw_data = {bytes, content}};
    return append_item(model, (sl_onnx_item){SL_ONNX_CONSTANT, .tensor = tensor});
}

sl_onnx_value sl_onnx_add_zeros(sl_onnx *model, sl_onnx_dims dims, float **values)
{
    sl_onnx_value value = append_constant(model, SL_ONNX_FLOAT, dims, nullptr);
    *values = value ? (float *)model->items[value - 1].tensor.raw_data.data : nullptr;
    return value;
}

sl_onnx_value sl_onnx_add_floats(sl_onnx *model, sl_onnx_dims dims, const float *values)
{
    return append_constant(model, SL_ONNX_FLOAT, dims, values);
}

sl_onnx_value sl_onnx_add_integers(sl_onnx *model, sl_onnx_dims dims, const int64_t *values)
{
    return append_constant(model, SL_ONNX_INT64, dims, values);
}

sl_onnx_value sl_onnx_add_float(sl_onnx *model, float value)
{
    return sl_onnx_add_floats(model, (sl_onnx_dims){0}, &value);
}

sl_onnx_value sl_onnx_add_integer(sl_onnx *model, int64_t value)
{
    return sl_onnx_add_integers(model, (sl_onnx_dims){0}, &value);
}

sl_onnx_value sl_onnx_add_list(sl_onnx *model, sl_onnx_dims list)
{
    return sl_onnx_add_integers(model, SL_ONNX_DIMS(list.axes), list.sizes);
}

sl_onnx_value sl_onnx_add_node(sl_onnx *model, const char *op_type, const sl_onnx_value *inputs, size_t count)
{
    while (count > 1 && inputs[count - 1] == SL_ONNX_NONE)
        count--;
    return append_node(model, (sl_onnx_item){.kind = SL_ONNX_RESULT}, op_type, inputs, count);
}

sl_onnx_value sl_onnx_add_second_result(sl_onnx *model)
{
    sl_onnx_value first = model->item_count;
    return append_node(model, (sl_onnx_item){.kind = SL_ONNX_SECOND_RESULT}, nullptr, &first, 1);
}

/* Returns a repeated field's array with `message` in front. Such fields are short, so it is copied each time.
 */
static void *prepend_message(sl_onnx *model, void *messages, size_t *count, void *message)
{
    char *grown = allocate_array(model, *count + 1, sizeof message);
    if (!grown)
        return messages;
    memcpy(grown, &message, sizeof message);
    if (*count)
        memcpy(grown + sizeof message, messages, *count * sizeof message);
    ++*count;
    return grown;
}

static sl_onnx_value add_attribute(sl_onnx *model, sl_onnx_value value, Onnx__AttributeProto attribute)
{
    if (!value)
        return SL_ONNX_NONE;
    Onnx__NodeProto *node = &model->items[value - 1].node;
    node->attribute = prepend_message(model, node->attribute, &node->n_attribute, COPY(model, attribute));
    return value;
}

#define ATTRIBUTE(kind, ...)                                                                                 \
    (Onnx__AttributeProto)                                                                                   \
    {                                                                                                        \
        SL_ONNX_MESSAGE(attribute_proto), .type = ONNX__ATTRIBUTE_PROTO__TYPE__##kind, __VA_ARGS__           \
    }

sl_onnx_value sl_onnx_set_integer(sl_onnx *model, sl_onnx_value value, const char *name, int64_t integer)
{
    return add_attribute(model, value, ATTRIBUTE(INT, .name = name, .has_i = true, .i = integer));
}

sl_onnx_value sl_onnx_set_float(sl_onnx *model, sl_onnx_value value, const char *name, float number)
{
    return add_attribute(model, value, ATTRIBUTE(FLOAT, .name = name, .has_f = true, .f = number));
}

sl_onnx_value sl_onnx_set_list(sl_onnx *model, sl_onnx_value value, const char *name, sl_onnx_dims list)
{
    int64_t *integers = copy_array(model, list.sizes, list.axes, sizeof *integers);
    return add_attribute(model, value, ATTRIBUTE(INTS, .name = name, .n_ints = list.axes, .ints = integers));
}

void sl_onnx_add_metadata(sl_onnx *model, const char *key, const char *text)
{
    Onnx__MetadataEntry entry = {SL_ONNX_MESSAGE(metadata_entry), .key = key, .value = text};
    model->metadata = prepend_message(model, model->metadata, &model->metadata_count, COPY(model, entry));
}

void sl_onnx_free(sl_onnx *model)
{
    free(model->items);
    sl_arena_free(&model->arena);
    *model = (sl_onnx){0};
}
