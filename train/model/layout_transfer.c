/* Host-device transfers, with conversion between Caffe's NCHW layout and the layout in device memory. */
#include <stdlib.h>

#include "common/base/random.h"
#include "formats/caffe/blob.h"
#include "train/layers/filler.h"
#include "train/model/internal.h"

static void convert_layout(const sl_shape *shape, bool to_channels_last, const float *from, float *to)
{
    sl_permute permute = sl_shape_get_layout_permutation(shape, to_channels_last);
    size_t rows = permute.sizes[1], columns = permute.sizes[2];
    for (int item = 0; item < permute.sizes[0]; item++, from += rows * columns)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = 0; row < rows; row++)
                *to++ = from[row * columns + column];
}

sl_status sl_net_download(const sl_net *net, sl_download_fn *download, const sl_shape *shape,
                          bool channels_last, const float *from, float *to, sl_error *err)
{
    size_t bytes = sl_shape_count_elements(shape) * sizeof(float);
    if (!channels_last || !sl_shape_has_distinct_layouts(shape))
        return download(net->options.device, to, from, bytes, err);
    float *staged = malloc(bytes);
    if (!staged)
        return sl_fail_memory(err);
    sl_status status = download(net->options.device, staged, from, bytes, err);
    if (status == SL_OK)
        convert_layout(shape, false, staged, to);
    free(staged);
    return status;
}

sl_status sl_net_upload(const sl_net *net, sl_upload_fn *upload, const sl_shape *shape, bool channels_last,
                        const float *from, float *to, sl_error *err)
{
    size_t bytes = sl_shape_count_elements(shape) * sizeof(float);
    float *staged = nullptr;
    if (channels_last && sl_shape_has_distinct_layouts(shape)) {
        staged = malloc(bytes);
        if (!staged)
            return sl_fail_memory(err);
        convert_layout(shape, true, from, staged);
    }
    upload(net->options.device, to, staged ? staged : from, bytes);
    free(staged);
    return SL_OK;
}

sl_status sl_net_set_weights(const sl_net *net, const sl_net_weights *weights, const Caffe__BlobProto *blob,
                             sl_error *err)
{
    const sl_net_parameter *info = &weights->info;
    size_t count = sl_shape_count_elements(&info->shape);
    float *values = malloc(count * sizeof *values);
    if (!values)
        return sl_fail_memory(err);
    /* Keyed by name, so that adding or removing a layer does not change the others' initial weights. */
    uint64_t layer_key = sl_random_derive_key(net->options.seed, sl_layer_get_name(info->layer));
    if (weights->duplicate_index)
        layer_key = sl_random_hash(sl_random_derive_key(layer_key, "namesake"), weights->duplicate_index);
    sl_status status = SL_OK;
    if (blob)
        status = sl_blob_read_values(blob, values, count, err);
    else
        sl_filler_generate(&weights->request, sl_random_hash(layer_key, weights->index), values);
    if (status == SL_OK)
        status = sl_net_upload(net, sl_upload_parameters, &info->shape, info->channels_last, values,
                               weights->values, err);
    free(values);
    return status;
}

sl_status sl_net_read_parameter(const sl_net *net, size_t parameter, const float *flat, float *values,
                                sl_error *err)
{
    const sl_net_parameter *info = &net->info.parameters[parameter];
    return sl_net_download(net, sl_download, &info->shape, info->channels_last, flat + info->offset, values,
                           err);
}

sl_status sl_net_write_parameter(const sl_net *net, size_t parameter, float *flat, const float *values,
                                 sl_error *err)
{
    const sl_net_parameter *info = &net->info.parameters[parameter];
    return sl_net_upload(net, sl_upload_parameters, &info->shape, info->channels_last, values,
                         flat + info->offset, err);
}
