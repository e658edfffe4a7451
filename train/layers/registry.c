#include "train/layers/registry.h"

#include <string.h>

#define ANY SIZE_MAX

// clang-format off
static const sl_layer_type types[] = {
    /* name               lower                        bottoms   tops */
    {"AbsVal",            sl_lower_abs_val,            {1, 1},   {1, 1},   .settings = {nullptr}},
    {"Accuracy",          sl_lower_accuracy,           {2, 2},   {1, 2},   .settings = {"accuracy_param"}},
    {"AnnotatedData",     sl_lower_data,               {0, 0},   {1, 2},
     .settings = {"data_param", "transform_param", "annotated_data_param"}, .is_input = true},
    {"ArgMax",            sl_lower_arg_max,            {1, 1},   {1, 1},   .settings = {"argmax_param"}},
    {"BatchNorm",         sl_lower_batch_norm,         {1, 1},   {1, 1},   .settings = {"batch_norm_param"}},
    {"BatchReindex",      sl_lower_batch_reindex,      {2, 2},   {1, 1},   .mixes_rows = true},
    {"Bias",              sl_lower_bias,               {1, 2},   {1, 1},   .settings = {"bias_param"}},
    {"BNLL",              sl_lower_bnll,               {1, 1},   {1, 1},   .settings = {nullptr}},
    {"Clip",              sl_lower_clip,               {1, 1},   {1, 1},   .settings = {"clip_param"}},
    {"Concat",            sl_lower_concat,             {1, ANY}, {1, 1},   .settings = {"concat_param"}},
    {"ContrastiveLoss",   sl_lower_contrastive_loss,   {3, 3},   {1, 1},
     .settings = {"contrastive_loss_param"}, .is_loss = true},
    {"Convolution",       sl_lower_convolution,        {1, ANY}, {1, ANY}, .settings = {"convolution_param"}},
    {"ConvolutionDepthwise", sl_lower_depthwise,          {1, ANY}, {1, ANY},
     .settings = {"convolution_param"}},
    {"Crop",              sl_lower_crop,               {2, 2},   {1, 1},   .settings = {"crop_param"}},
    {"Data",              sl_lower_data,               {0, 0},   {1, 2},
     .settings = {"data_param", "transform_param"}, .is_input = true},
    {"Deconvolution",     sl_lower_deconvolution,      {1, ANY}, {1, ANY},
     .settings = {"convolution_param"}},
    {"DepthwiseConvolution", sl_lower_depthwise,          {1, ANY}, {1, ANY},
     .settings = {"convolution_param"}},
    {"DetectionEvaluate", sl_lower_detection_evaluate, {2, 2},   {1, 1},
     .settings = {"detection_evaluate_param"}, .mixes_rows = true},
    {"DetectionOutput",   sl_lower_detection_output,   {3, 4},   {1, 1},
     .settings = {"detection_output_param", "transform_param"}, .mixes_rows = true},
    {"Dropout",           sl_lower_dropout,            {1, 1},   {1, 1},   .settings = {"dropout_param"}},
    {"DummyData",         sl_lower_dummy_data,         {0, 0},   {1, ANY},
     .settings = {"dummy_data_param"}, .is_input = true},
    {"Eltwise",           sl_lower_eltwise,            {2, ANY}, {1, 1},   .settings = {"eltwise_param"}},
    {"ELU",               sl_lower_elu,                {1, 1},   {1, 1},   .settings = {"elu_param"}},
    {"Embed",             sl_lower_embed,              {1, 1},   {1, 1},   .settings = {"embed_param"}},
    {"EuclideanLoss",     sl_lower_euclidean_loss,     {2, 2},   {1, 1},   .is_loss = true},
    {"Exp",               sl_lower_exp,                {1, 1},   {1, 1},   .settings = {"exp_param"}},
    {"Filter",            sl_lower_filter,             {2, ANY}, {1, ANY}, .settings = {nullptr}},
    {"Flatten",           sl_lower_flatten,            {1, 1},   {1, 1},   .settings = {"flatten_param"}},
    {"HingeLoss",         sl_lower_hinge_loss,         {2, 2},   {1, 1},
     .settings = {"hinge_loss_param"}, .is_loss = true},
    {"Im2col",            sl_lower_im2col,             {1, 1},   {1, 1},
     .settings = {"convolution_param"}},
    {"ImageData",         sl_lower_image_data,         {0, 0},   {1, 2},
     .settings = {"image_data_param", "transform_param"}, .is_input = true},
    {"InfogainLoss",      sl_lower_infogain_loss,      {2, 3},   {1, 2},
     .settings = {"infogain_loss_param", "loss_param"}, .is_loss = true},
    {"InnerProduct",      sl_lower_inner_product,      {1, 1},   {1, 1},
     .settings = {"inner_product_param"}},
    {"Input",             sl_lower_input,              {0, 0},   {1, ANY},
     .settings = {"input_param"}, .is_input = true},
    {"Log",               sl_lower_log,                {1, 1},   {1, 1},   .settings = {"log_param"}},
    {"LRN",               sl_lower_lrn,                {1, 1},   {1, 1},   .settings = {"lrn_param"}},
    {"LSTM",              sl_lower_lstm,               {2, 5},   {1, 3},
     .settings = {"recurrent_param"}, .mixes_rows = true},
    {"LSTMUnit",          sl_lower_lstm_unit,          {3, 3},   {2, 2},   .mixes_rows = true},
    {"MemoryData",        sl_lower_memory_data,        {0, 0},   {1, 2},
     .settings = {"memory_data_param", "transform_param"}, .is_input = true},
    {"MultiBoxLoss",      sl_lower_multibox_loss,      {4, 4},   {1, 1},
     .settings = {"multibox_loss_param", "loss_param"}, .is_loss = true, .mixes_rows = true},
    {"MultinomialLogisticLoss", sl_lower_multinomial_logistic_loss, {2, 2},   {1, 1},   .is_loss = true},
    {"MVN",               sl_lower_mvn,                {1, 1},   {1, 1},   .settings = {"mvn_param"}},
    {"Normalize",         sl_lower_normalize,          {1, 1},   {1, 1},   .settings = {"norm_param"}},
    {"Parameter",         sl_lower_parameter,          {0, 0},   {1, 1},   .settings = {"parameter_param"}},
    {"Permute",           sl_lower_permute,            {1, 1},   {1, 1},
     .settings = {"permute_param"}, .mixes_rows = true},
    {"Pooling",           sl_lower_pooling,            {1, 1},   {1, 2},   .settings = {"pooling_param"}},
    {"Power",             sl_lower_power,              {1, 1},   {1, 1},   .settings = {"power_param"}},
    {"PReLU",             sl_lower_prelu,              {1, 1},   {1, 1},   .settings = {"prelu_param"}},
    {"PriorBox",          sl_lower_prior_box,          {2, 2},   {1, 1},
     .settings = {"prior_box_param"}, .mixes_rows = true},
    {"Reduction",         sl_lower_reduction,          {1, 1},   {1, 1},   .settings = {"reduction_param"}},
    {"ReLU",              sl_lower_relu,               {1, 1},   {1, 1},   .settings = {"relu_param"}},
    {"ReLU6",             sl_lower_relu6,              {1, 1},   {1, 1},
     .settings = {"relu6_param", "relu_param"}},
    {"Reshape",           sl_lower_reshape,            {1, 1},   {1, 1},   .settings = {"reshape_param"}},
    {"RNN",               sl_lower_rnn,                {2, 4},   {1, 2},
     .settings = {"recurrent_param"}, .mixes_rows = true},
    {"Scale",             sl_lower_scale,              {1, 2},   {1, 1},   .settings = {"scale_param"}},
    {"SequenceData",      sl_lower_sequence_data,      {0, 0},   {2, 3},
     .settings = {"data_param", "sequence_data_param"}, .is_input = true},
    {"Sigmoid",           sl_lower_sigmoid,            {1, 1},   {1, 1},   .settings = {"sigmoid_param"}},
    {"SigmoidCrossEntropyLoss", sl_lower_sigmoid_cross_entropy_loss, {2, 2},   {1, 1},
     .settings = {"loss_param"}, .is_loss = true},
    {"Silence",           sl_lower_split,              {1, ANY}, {0, 0},   .settings = {nullptr}},
    {"Slice",             sl_lower_slice,              {1, 1},   {1, ANY}, .settings = {"slice_param"}},
    {"SmoothL1Loss",      sl_lower_smooth_l1_loss,     {2, 3},   {1, 1},   .is_loss = true},
    {"Softmax",           sl_lower_softmax,            {1, 1},   {1, 1},   .settings = {"softmax_param"}},
    {"SoftmaxWithLoss",   sl_lower_softmax_loss,       {2, 2},   {1, 2},
     .settings = {"softmax_param", "loss_param"}, .is_loss = true},
    {"Split",             sl_lower_split,              {1, 1},   {1, ANY}, .settings = {nullptr}},
    {"SPP",               sl_lower_spp,                {1, 1},   {1, 1},   .settings = {"spp_param"}},
    {"Swish",             sl_lower_swish,              {1, 1},   {1, 1},   .settings = {"swish_param"}},
    {"TanH",              sl_lower_tanh,               {1, 1},   {1, 1},   .settings = {"tanh_param"}},
    {"Threshold",         sl_lower_threshold,          {1, 1},   {1, 1},   .settings = {"threshold_param"}},
    {"Tile",              sl_lower_tile,               {1, 1},   {1, 1},   .settings = {"tile_param"}},
};

/* The unsupported types of Caffe and Caffe-SSD, with a workaround for each. */
static const struct {
    const char *name, *remedy;
} unsupported_types[] = {
    {"HDF5Data",   "save the arrays as IDX files or images, run 'dbtool import', and use a Data layer"},
    {"HDF5Output", "remove it, and save its bottoms with 'train extract'"},
    {"Python",     "build it from the layers in docs/layers.md or, if it feeds data, use a Data layer"},
    {"VideoData",  "save the frames as images, and run 'train predict' on them"},
    {"WindowData", "save the windows as images, run 'dbtool import', and use a Data layer"},
};
// clang-format on

static sl_status find_type(const sl_layer *layer, const sl_layer_type **type, sl_error *err)
{
    const char *name = layer->definition->type;
    if (!name)
        return sl_layer_fail_invalid(layer, nullptr, nullptr, err,
                                     "it has no type; add one, such as type: \"ReLU\"");
    for (*type = types; *type < types + SL_COUNT(types); ++*type)
        if (strcmp(name, (*type)->name) == 0)
            return SL_OK;

    sl_suggester speller = {.input = name};
    for (size_t i = 0; i < SL_COUNT(types); i++)
        sl_suggester_add_candidate(&speller, types[i].name);
    for (size_t i = 0; i < SL_COUNT(unsupported_types); i++) {
        if (strcmp(name, unsupported_types[i].name) == 0)
            return sl_layer_fail(layer, nullptr, "type", err, SL_UNSUPPORTED,
                                 "Shardline lacks Caffe's layer type '%s'; %s", name,
                                 unsupported_types[i].remedy);
        sl_suggester_add_candidate(&speller, unsupported_types[i].name);
    }
    sl_short_text hint = sl_suggester_format_hint(&speller);
    return sl_layer_fail_invalid(layer, nullptr, "type", err, "unknown layer type '%s'%s", name,
                                 *hint.text ? hint.text : "; use those in docs/layers.md");
}

static sl_status check_arity(const sl_layer *layer, const char *field, size_t count, sl_arity arity,
                             sl_error *err)
{
    if (count >= arity.min && count <= arity.max)
        return SL_OK;
    bool too_few = count < arity.min;
    size_t limit = too_few ? arity.min : arity.max;
    const char *bound = too_few ? "at least " : "at most ";
    return sl_layer_fail_invalid(layer, nullptr, field, err, "%s takes %s%zu %s%s, not %zu; %s",
                                 layer->definition->type, arity.min == arity.max ? "" : bound, limit, field,
                                 limit == 1 ? "" : "s", count,
                                 too_few ? "add what is missing" : "remove the rest");
}

static bool reads_block(const sl_layer_type *type, const char *name)
{
    for (size_t i = 0; i < SL_COUNT(type->settings) && type->settings[i]; i++)
        if (strcmp(name, type->settings[i]) == 0)
            return true;
    return false;
}

/* Published nets carry blocks that belong to another type. Caffe ignores those, so we only warn. */
static sl_status resolve_settings(sl_layer *layer, const sl_layer_type *type, sl_arena *arena, sl_error *err)
{
    const ProtobufCMessageDescriptor *schema = &caffe__layer_parameter__descriptor;
    layer->settings = *layer->definition;
    for (const ProtobufCFieldDescriptor *field = schema->fields; field < schema->fields + schema->n_fields;
         field++) {
        if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label == PROTOBUF_C_LABEL_REPEATED)
            continue;
        void *slot = (char *)&layer->settings + field->offset, *block;
        memcpy(&block, slot, sizeof block);
        bool read = reads_block(type, field->name);
        if (block && !read) {
            sl_error warning;
            sl_error_set(&warning, "%s has no effect on a %s layer", field->name, type->name);
            sl_layer_warn(layer, nullptr, field->name, warning.message);
        } else if (!block && read) {
            const ProtobufCMessageDescriptor *block_type = field->descriptor;
            block = sl_arena_alloc(arena, 1, block_type->sizeof_message);
            if (!block)
                return sl_fail_memory(err);
            protobuf_c_message_init(block_type, block);
            memcpy(slot, &block, sizeof block);
        }
    }
    return SL_OK;
}

sl_status sl_layer_prepare(sl_layer *layer, sl_arena *arena, const sl_layer_type **type, sl_error *err)
{
    SL_TRY(find_type(layer, type, err));
    layer->bottom_count = layer->definition->n_bottom;
    layer->top_count = SL_MAX(layer->definition->n_top, (size_t)(*type)->is_loss);
    SL_TRY(check_arity(layer, "bottom", layer->bottom_count, (*type)->bottoms, err));
    SL_TRY(check_arity(layer, "top", layer->top_count, (*type)->tops, err));
    return resolve_settings(layer, *type, arena, err);
}
