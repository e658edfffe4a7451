#include "train/model/input_feed.h"

#include <stdckdint.h>
#include <stdlib.h>

#include "formats/caffe/data_layer.h"
#include "train/layers/dummy_data.h"
#include "train/layers/filler.h"
#include "train/model/synthetic_input.h"
#include "train/model/validate_data.h"

static sl_status upload_mean(const sl_model *model, sl_byte_normalization rule, sl_input_source *source,
                             sl_error *err)
{
    void *mean;
    SL_TRY(sl_device_alloc(model->options.device, rule.period * sizeof(float), &mean, err));
    sl_upload(model->options.device, mean, rule.mean, rule.period * sizeof(float));
    source->mean = mean;
    source->period = rule.period;
    source->scale = rule.scale;
    return SL_OK;
}

static sl_status connect_loader(const sl_model *model, sl_loader *loader, const sl_net_input *input,
                                sl_input_source *source, sl_error *err)
{
    if (sl_loader_get_packer(loader))
        return sl_data_validate_vocabulary(&model->options, model->net, loader, input, err);
    SL_TRY(sl_data_validate_labels(&model->options, loader, input, err));
    sl_byte_normalization rule = sl_loader_get_info(loader)->byte_normalization;
    return input->top == 0 && rule.mean ? upload_mean(model, rule, source, err) : SL_OK;
}

/* Synthetic images are uploaded in the same format as real ones. */
static sl_status connect_synthetic_input(const sl_model *model, const sl_net_input *input,
                                         sl_input_source *source, sl_error *err)
{
    SL_TRY(sl_synthetic_input_generate(input, model->options.seed, &source->synthetic_values, err));
    if (!sl_model_uploads_bytes(model) || input->top != 0 || input->shape.axes != 4 || input->classes)
        return SL_OK;
    static const float midpoint = 127.5f;
    size_t count = sl_shape_count_elements(&input->shape);
    source->synthetic_bytes = malloc(count);
    if (!source->synthetic_bytes)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        source->synthetic_bytes[i] = (uint8_t)((source->synthetic_values[i] + 1) * midpoint + 0.5f);
    free(source->synthetic_values);
    source->synthetic_values = nullptr;
    return upload_mean(model, (sl_byte_normalization){(float[]){midpoint}, 1, 1 / midpoint}, source, err);
}

/* Each rank generates the DummyData of the global batch. */
static sl_shape get_global_shape(const sl_net *net, const sl_net_input *input)
{
    sl_shape shape = input->shape;
    if (input->is_sharded)
        shape.sizes[0] *= sl_net_get_info(net)->rank_info.world_size;
    return shape;
}

static sl_status connect_filler(const sl_net *net, const sl_net_input *input, sl_input_source *source,
                                sl_error *err)
{
    int rows;
    if (input->is_sharded &&
        ckd_mul(&rows, input->shape.sizes[0], sl_net_get_info(net)->rank_info.world_size))
        return sl_fail(err, SL_INVALID, "the batch of '%s' is too large for so many ranks; lower it",
                       input->name);
    sl_shape shape = get_global_shape(net, input);
    source->filler = sl_dummy_data_get_filler(input->layer->dummy_data_param, (size_t)input->top);
    source->synthetic_values = calloc(sl_shape_count_elements(&shape), sizeof *source->synthetic_values);
    return source->synthetic_values ? SL_OK : sl_fail_memory(err);
}

sl_status sl_model_connect_inputs(sl_model *model, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(model->net);
    model->input_sources = calloc(info->input_count + 1, sizeof *model->input_sources);
    if (!model->input_sources)
        return sl_fail_memory(err);
    for (size_t i = 0; i < info->input_count; i++) {
        const sl_net_input *input = &info->inputs[i];
        const sl_feed *feed = sl_model_find_feed(model, input->layer);
        if (feed && feed->loader)
            SL_TRY(connect_loader(model, feed->loader, input, &model->input_sources[i], err));
        else if (sl_layer_has_type(input->layer, "DummyData"))
            SL_TRY(connect_filler(model->net, input, &model->input_sources[i], err));
        else if (model->options.host)
            model->input_sources[i].from_host = true;
        else if (model->options.synthetic_data)
            SL_TRY(connect_synthetic_input(model, input, &model->input_sources[i], err));
        else
            return sl_fail(
                err, SL_INVALID,
                "%s: nothing feeds the input '%s'; to %s, use a net with a Data layer in its place",
                sl_model_get_location(model, input->layer).text, input->name, sl_model_get_phase_name(model));
    }
    return SL_OK;
}

void sl_model_free_input_sources(sl_model *model)
{
    for (size_t i = 0; model->input_sources && i < sl_net_get_info(model->net)->input_count; i++) {
        sl_input_source *source = &model->input_sources[i];
        sl_device_release(model->options.device, source->mean, source->period * sizeof(float));
        free(source->synthetic_values);
        free(source->synthetic_bytes);
    }
    free(model->input_sources);
}

static void set_input(const sl_model *model, sl_net *net, size_t index, uint64_t random_key)
{
    const sl_net_input *input = &sl_net_get_info(net)->inputs[index];
    const sl_input_source *source = &model->input_sources[index];
    const float *values = source->synthetic_values;
    const uint8_t *bytes = source->synthetic_bytes;
    if (source->filler) {
        sl_filler_generate(
            &(sl_parameter_request){.shape = get_global_shape(net, input), .filler = source->filler},
            sl_random_derive_key(random_key, input->name), source->synthetic_values);
        values += input->is_sharded
                      ? (size_t)sl_net_get_info(net)->rank_info.rank * sl_shape_count_elements(&input->shape)
                      : 0;
    }
    if (!values && !bytes) {
        const sl_batch *batch = sl_model_find_feed(model, input->layer)->batch;
        values = input->top == 0 ? batch->images : batch->labels;
        if (batch->packed)
            values = batch->packed->tops[input->top];
        bytes = batch->bytes;
    }
    if (source->mean)
        sl_net_set_input_bytes(
            net, index,
            (sl_byte_batch){
                .bytes = bytes, .period = source->period, .mean = source->mean, .scale = source->scale});
    else
        sl_net_set_input(net, index, values);
}

sl_status sl_model_start_forward(const sl_model *model, sl_net *net, uint64_t random_key, sl_error *err)
{
    for (size_t i = 0; i < sl_net_get_info(net)->input_count; i++)
        if (!model->input_sources[i].from_host)
            set_input(model, net, i, random_key);
    return sl_net_start_forward(net, random_key, err);
}
