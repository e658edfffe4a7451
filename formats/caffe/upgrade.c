#include "formats/caffe/upgrade.h"

#include "formats/caffe/document.h"
#include "formats/caffe/schema/solver.pb-c.h"

/* Indexed by V1LayerParameter.LayerType. */
static char *const v1_type_names[] = {"",
                                      "Accuracy",
                                      "BNLL",
                                      "Concat",
                                      "Convolution",
                                      "Data",
                                      "Dropout",
                                      "EuclideanLoss",
                                      "Flatten",
                                      "HDF5Data",
                                      "HDF5Output",
                                      "Im2col",
                                      "ImageData",
                                      "InfogainLoss",
                                      "InnerProduct",
                                      "LRN",
                                      "MultinomialLogisticLoss",
                                      "Pooling",
                                      "ReLU",
                                      "Sigmoid",
                                      "Softmax",
                                      "SoftmaxWithLoss",
                                      "Split",
                                      "TanH",
                                      "WindowData",
                                      "Eltwise",
                                      "Power",
                                      "SigmoidCrossEntropyLoss",
                                      "HingeLoss",
                                      "MemoryData",
                                      "ArgMax",
                                      "Threshold",
                                      "DummyData",
                                      "Slice",
                                      "MVN",
                                      "AbsVal",
                                      "Silence",
                                      "ContrastiveLoss",
                                      "Exp",
                                      "Deconvolution"};

/* Adds a new message to the field `name` of `parent`. Returns NULL if out of memory. */
static void *add_block(sl_document *document, void *parent, const char *name, sl_position position,
                       sl_error *err)
{
    const sl_field *field = sl_field_find_by_name(parent, name);
    if (!sl_field_is_set(parent, field) &&
        sl_reflection_record_position(document, parent, field->name, position, err) != SL_OK)
        return nullptr;
    void *block = sl_reflection_create_message(document, field->descriptor, position, err);
    return block && sl_reflection_set_field(document, parent, field, &block, err) == SL_OK ? block : nullptr;
}

static sl_status count_blocks(sl_document *document, size_t count, sl_position position, sl_error *err)
{
    document->block_count += count;
    if (document->block_count <= SL_MAX_BLOCKS)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: in the current syntax it is past the limit of %d blocks; use a smaller file",
                   sl_reflection_format_position(document, position).text, SL_MAX_BLOCKS);
}

static sl_status upgrade_param_specs(sl_document *document, Caffe__LayerParameter *layer,
                                     const Caffe__V1LayerParameter *v1_layer, sl_error *err)
{
    size_t count = SL_MAX(SL_MAX(v1_layer->n_param, v1_layer->n_blob_share_mode),
                          SL_MAX(v1_layer->n_blobs_lr, v1_layer->n_weight_decay));
    sl_position position =
        sl_reflection_find_position(document, v1_layer, v1_layer->n_param ? "param" : "blobs_lr");
    SL_TRY(count_blocks(document, count, position, err));
    for (size_t i = 0; i < count; i++) {
        Caffe__ParamSpec *spec = add_block(document, layer, "param", position, err);
        if (!spec)
            return SL_NO_MEMORY;
        spec->name = i < v1_layer->n_param ? v1_layer->param[i] : nullptr;
        spec->has_share_mode = i < v1_layer->n_blob_share_mode;
        spec->has_lr_mult = i < v1_layer->n_blobs_lr;
        spec->has_decay_mult = i < v1_layer->n_weight_decay;
        if (spec->has_share_mode)
            spec->share_mode = (Caffe__ParamSpec__DimCheckMode)v1_layer->blob_share_mode[i];
        if (spec->has_lr_mult)
            spec->lr_mult = v1_layer->blobs_lr[i];
        if (spec->has_decay_mult)
            spec->decay_mult = v1_layer->weight_decay[i];
    }
    return SL_OK;
}

/* `data_param` is one of the layer's data parameter blocks, or NULL. */
static sl_status upgrade_transform(sl_document *document, Caffe__LayerParameter *layer, void *data_param,
                                   sl_error *err)
{
    static const char *const names[] = {"scale", "mean_file", "crop_size", "mirror"};
    for (size_t i = 0; data_param && i < SL_COUNT(names); i++) {
        const sl_field *field = sl_field_find_by_name(data_param, names[i]);
        if (!sl_field_is_set(data_param, field))
            continue;
        if (!layer->transform_param &&
            !add_block(document, layer, "transform_param",
                       sl_reflection_find_position(document, data_param, nullptr), err))
            return SL_NO_MEMORY;
        SL_TRY(sl_reflection_move_field(document, layer->transform_param, data_param, field, err));
    }
    return SL_OK;
}

static sl_status upgrade_layer(sl_document *document, sl_proto_encoding encoding, Caffe__NetParameter *net,
                               Caffe__V1LayerParameter *v1_layer, sl_error *err)
{
    if (v1_layer->layer && encoding == SL_PROTO_TEXT)
        return sl_fail(err, SL_UNSUPPORTED,
                       "%s: 'layer' inside 'layers' is Caffe's syntax of 2013; convert the file with Caffe's "
                       "upgrade_net_proto_text",
                       sl_document_get_location(document, v1_layer, "layer").text);
    Caffe__LayerParameter *layer =
        add_block(document, net, "layer", sl_reflection_find_position(document, v1_layer, nullptr), err);
    if (!layer)
        return SL_NO_MEMORY;
    SL_TRY(sl_reflection_copy_fields(document, layer, v1_layer, err));
    if (v1_layer->layer)
        return sl_reflection_copy_fields(document, layer, v1_layer->layer, err);
    if (v1_layer->has_type && (size_t)v1_layer->type < SL_COUNT(v1_type_names))
        layer->type = v1_type_names[v1_layer->type];
    SL_TRY(sl_reflection_record_position(document, layer, "type",
                                         sl_reflection_find_position(document, v1_layer, "type"), err));
    SL_TRY(upgrade_param_specs(document, layer, v1_layer, err));
    SL_TRY(upgrade_transform(document, layer, layer->data_param, err));
    SL_TRY(upgrade_transform(document, layer, layer->image_data_param, err));
    return upgrade_transform(document, layer, layer->window_data_param, err);
}

static sl_status add_input_shape(sl_document *document, Caffe__InputParameter *input, const int32_t *dims,
                                 sl_position position, sl_error *err)
{
    Caffe__BlobShape *shape = add_block(document, input, "shape", position, err);
    if (!shape)
        return SL_NO_MEMORY;
    for (int axis = 0; axis < 4; axis++)
        SL_TRY(sl_reflection_set_field(document, shape, sl_field_find_by_name(shape, "dim"),
                                       &(int64_t){dims[axis]}, err));
    return SL_OK;
}

static sl_status add_input_layer(sl_document *document, Caffe__NetParameter *net, sl_error *err)
{
    sl_position names_position = sl_reflection_find_position(document, net, "input");
    sl_position shapes_position =
        sl_reflection_find_position(document, net, net->n_input_dim ? "input_dim" : "input_shape");
    SL_TRY(count_blocks(document, net->n_input_dim / 4, shapes_position, err));
    Caffe__LayerParameter *layer = add_block(document, net, "layer", names_position, err);
    Caffe__InputParameter *input =
        layer ? add_block(document, layer, "input_param", shapes_position, err) : nullptr;
    if (!input)
        return SL_NO_MEMORY;
    layer->name = "input";
    layer->type = "Input";
    layer->n_top = net->n_input;
    layer->top = net->input;
    input->n_shape = net->n_input_shape;
    input->shape = net->input_shape;
    for (size_t i = 0; i < net->n_input_dim; i += 4)
        SL_TRY(add_input_shape(document, input, net->input_dim + i, shapes_position, err));
    return SL_OK;
}

static sl_status upgrade_inputs(sl_document *document, sl_proto_encoding encoding, Caffe__NetParameter *net,
                                sl_error *err)
{
    if (!net->n_input_dim && !net->n_input_shape)
        return SL_OK; /* Caffe drops inputs that have no shape. */
    if (net->n_input_dim ? !net->n_input_shape && net->n_input_dim == 4 * net->n_input
                         : net->n_input_shape == net->n_input)
        return add_input_layer(document, net, err);
    if (encoding == SL_PROTO_BINARY)
        return SL_OK;
    return sl_fail(
        err, SL_INVALID,
        "%s: there are %zu 'input', %zu 'input_shape' and %zu 'input_dim'; give each input either "
        "one input_shape or four input_dim",
        sl_document_get_location(document, net, net->n_input_dim ? "input_dim" : "input_shape").text,
        net->n_input, net->n_input_shape, net->n_input_dim);
}

/* `net` may be NULL. */
static sl_status upgrade_net(sl_document *document, sl_proto_encoding encoding, Caffe__NetParameter *net,
                             sl_error *err)
{
    if (!net)
        return SL_OK;
    if (net->n_layer && net->n_layers && encoding == SL_PROTO_TEXT)
        return sl_fail(err, SL_INVALID,
                       "%s: the old 'layers' cannot be mixed with 'layer'; write all layers in one syntax",
                       sl_document_get_location(document, net, "layers").text);
    Caffe__LayerParameter **current_layers = net->layer;
    size_t current_count = net->n_layer;
    net->n_layer = 0;
    SL_TRY(upgrade_inputs(document, encoding, net, err));
    for (size_t i = 0; i < net->n_layers; i++)
        SL_TRY(upgrade_layer(document, encoding, net, net->layers[i], err));
    for (size_t i = 0; i < current_count; i++)
        SL_TRY(sl_reflection_set_field(document, net, sl_field_find_by_name(net, "layer"), &current_layers[i],
                                       err));
    net->n_layers = net->n_input = net->n_input_dim = net->n_input_shape = 0;
    return SL_OK;
}

static sl_status upgrade_solver_type(sl_document *document, Caffe__SolverParameter *solver, sl_error *err)
{
    static char *const names[] = {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};
    if (!solver->has_solver_type || (size_t)solver->solver_type >= SL_COUNT(names))
        return SL_OK;
    if (sl_field_is_set(solver, sl_field_find_by_name(solver, "type")))
        return sl_fail(err, SL_INVALID, "%s: 'solver_type' is the old form of 'type'; remove one of them",
                       sl_document_get_location(document, solver, "solver_type").text);
    solver->type = names[solver->solver_type];
    solver->has_solver_type = false;
    return sl_reflection_record_position(document, solver, "type",
                                         sl_reflection_find_position(document, solver, "solver_type"), err);
}

static sl_status upgrade_solver(sl_document *document, sl_proto_encoding encoding,
                                Caffe__SolverParameter *solver, sl_error *err)
{
    SL_TRY(upgrade_net(document, encoding, solver->net_param, err));
    SL_TRY(upgrade_net(document, encoding, solver->train_net_param, err));
    for (size_t i = 0; i < solver->n_test_net_param; i++)
        SL_TRY(upgrade_net(document, encoding, solver->test_net_param[i], err));
    return upgrade_solver_type(document, solver, err);
}

sl_status sl_upgrade_document(sl_document *document, sl_proto_encoding encoding, sl_error *err)
{
    const sl_message_type *type = ((ProtobufCMessage *)document->root)->descriptor;
    if (type == &caffe__net_parameter__descriptor)
        SL_TRY(upgrade_net(document, encoding, document->root, err));
    if (type == &caffe__solver_parameter__descriptor)
        SL_TRY(upgrade_solver(document, encoding, document->root, err));
    sl_reflection_sort_positions(document);
    return SL_OK;
}
