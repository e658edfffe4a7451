/* Prunes a model, names its values and serializes it with protobuf-c. */
#include <stdlib.h>

#include "common/base/command.h"
#include "common/base/files.h"
#include "common/base/json_builders.h"
#include "formats/onnx/graph_ir.h"

enum { IR_VERSION = 7, OPERATOR_SET = 13 };

static void mark_needed(sl_onnx *model)
{
    for (size_t i = model->item_count; i-- > 0;) {
        sl_onnx_item *item = &model->items[i];
        item->live |= item->kind == SL_ONNX_OUTPUT;
        for (size_t at = 0; item->live && at < item->input_count; at++)
            if (item->inputs[at])
                model->items[item->inputs[at] - 1].live = true;
    }
}

/* Caffe's names are any bytes, but ONNX's readers insist on UTF-8. NULL if memory runs out. */
static const char *as_utf8(sl_onnx *model, const char *name)
{
    json_t *text = sl_json_from_string(name);
    name =
        text ? sl_arena_strndup(&model->arena, json_string_value(text), json_string_length(text)) : nullptr;
    json_decref(text);
    return name;
}

static sl_status choose_name(sl_onnx *model, size_t index, bool numbered, json_t *taken, sl_error *err)
{
    const char *name = as_utf8(model, model->items[index].name);
    while (name && (numbered || !*name || json_object_get(taken, name))) {
        name = sl_arena_printf(&model->arena, "%s#%zu", name, index);
        numbered = false;
    }
    if (!name || json_object_set_new_nocheck(taken, name, json_true()))
        return sl_fail_memory(err);
    model->items[index].name = name;
    return SL_OK;
}

/* Inputs and outputs choose first, since callers know them by name. */
static sl_status choose_names(sl_onnx *model, sl_error *err)
{
    json_t *taken = json_object();
    sl_status status = taken ? SL_OK : sl_fail_memory(err);
    for (int inner = 0; inner < 2; inner++)
        for (size_t i = 0; i < model->item_count && status == SL_OK; i++)
            if (inner == (model->items[i].kind != SL_ONNX_INPUT && model->items[i].kind != SL_ONNX_OUTPUT))
                status = choose_name(model, i, inner, taken, err);
    json_decref(taken);
    return status;
}

static sl_status refuse_size(const char *path, sl_error *err)
{
    return sl_fail(err, SL_INVALID,
                   "%s: the model would pass the 2 GiB that an ONNX file can hold; use a smaller net", path);
}

static Onnx__NodeProto *link_node(const sl_onnx *model, sl_onnx_item *item)
{
    Onnx__NodeProto *node = &item->node;
    for (size_t i = 0; i < item->input_count; i++)
        node->input[i] = item->inputs[i] ? model->items[item->inputs[i] - 1].name : "";
    node->name = item->output_names[0] = item->name;
    node->output = item->output_names;
    node->n_output = 1;
    if (item + 1 < model->items + model->item_count && item[1].kind == SL_ONNX_SECOND_RESULT)
        node->output[node->n_output++] = item[1].name;
    return node;
}

static sl_status link_graph(sl_onnx *model, Onnx__GraphProto *graph, sl_error *err)
{
    graph->node = sl_arena_alloc(&model->arena, model->item_count, sizeof(void *));
    graph->initializer = sl_arena_alloc(&model->arena, model->item_count, sizeof(void *));
    graph->input = sl_arena_alloc(&model->arena, model->item_count, sizeof(void *));
    graph->output = sl_arena_alloc(&model->arena, model->item_count, sizeof(void *));
    if (!graph->node || !graph->initializer || !graph->input || !graph->output)
        return sl_fail_memory(err);
    for (size_t i = 0; i < model->item_count; i++) {
        sl_onnx_item *item = &model->items[i];
        if (!item->live)
            continue;
        if (item->node.op_type)
            graph->node[graph->n_node++] = link_node(model, item);
        if (item->kind == SL_ONNX_CONSTANT) {
            item->tensor.name = item->name;
            graph->initializer[graph->n_initializer++] = &item->tensor;
        } else if (item->kind == SL_ONNX_INPUT) {
            item->value_info.name = item->name;
            graph->input[graph->n_input++] = &item->value_info;
        } else if (item->kind == SL_ONNX_OUTPUT) {
            item->value_info.name = item->name;
            graph->output[graph->n_output++] = &item->value_info;
        }
    }
    return SL_OK;
}

sl_status sl_onnx_write(sl_onnx *model, const char *name, const char *path, sl_error *err)
{
    if (model->status == SL_INVALID)
        return refuse_size(path, err);
    name = as_utf8(model, *name ? name : "net");
    if (model->status != SL_OK || !name)
        return sl_fail_memory(err);
    mark_needed(model);
    SL_TRY(choose_names(model, err));
    Onnx__GraphProto graph = {SL_ONNX_MESSAGE(graph_proto), .name = name};
    SL_TRY(link_graph(model, &graph, err));
    Onnx__OperatorSetIdProto *operator_set =
        &(Onnx__OperatorSetIdProto){SL_ONNX_MESSAGE(operator_set_id_proto), .version = OPERATOR_SET};
    Onnx__ModelProto message = {SL_ONNX_MESSAGE(model_proto),
                                .ir_version = IR_VERSION,
                                .producer_name = "Shardline",
                                .producer_version = SL_VERSION,
                                .graph = &graph,
                                .n_opset_import = 1,
                                .opset_import = &operator_set,
                                .n_metadata_props = model->metadata_count,
                                .metadata_props = model->metadata};
    size_t size = onnx__model_proto__get_packed_size(&message);
    if (size > SL_ONNX_MAX_BYTES)
        return refuse_size(path, err);
    uint8_t *packed = malloc(size);
    sl_status status =
        packed ? sl_write_file(path, (sl_bytes){packed, onnx__model_proto__pack(&message, packed)}, err)
               : sl_fail_memory(err);
    free(packed);
    return status;
}
