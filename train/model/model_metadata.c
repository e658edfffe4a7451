#include "train/model/model_metadata.h"

#include "common/store/reader.h"

void sl_model_metadata_set_preprocessing(const Caffe__TransformationParameter *transform,
                                         sl_model_metadata *metadata)
{
    Caffe__TransformationParameter *deterministic = &metadata->preprocessing;
    *deterministic = *transform;
    deterministic->has_mirror = deterministic->mirror = false;
    deterministic->distort_param = nullptr;
    deterministic->expand_param = nullptr;
    deterministic->emit_constraint = nullptr;
    if (transform->resize_param) {
        metadata->resize = *transform->resize_param;
        if (metadata->resize.n_interp_mode > 1)
            metadata->resize.n_interp_mode = 0;
        deterministic->resize_param = &metadata->resize;
    }
}

static void set_image_metadata(const sl_loader *loader, sl_model_metadata *metadata)
{
    const sl_transform *transform = sl_loader_get_transform(loader);
    const sl_mean *mean = &transform->mean_image;
    sl_model_metadata_set_preprocessing(transform->geometry_settings.transform, metadata);
    metadata->preprocessing.mean_file = nullptr;
    if (mean->values)
        metadata->preprocessing.mean_image = sl_blob_fill(
            &metadata->mean, (int[]){mean->channels, mean->height, mean->width}, 3, mean->values);

    Caffe__ModelDescription *message = &metadata->message;
    message->preprocessing = &metadata->preprocessing;
    message->has_channels = message->has_height = message->has_width = message->has_rgb = true;
    message->channels = (uint32_t)transform->output.channels;
    message->height = (uint32_t)sl_loader_get_info(loader)->source_shape.height;
    message->width = (uint32_t)sl_loader_get_info(loader)->source_shape.width;
    message->rgb = sl_store_get_summary(sl_loader_store(loader))->rgb;
}

const Caffe__ModelDescription *sl_model_metadata_init(const sl_model *model, sl_model_metadata *metadata)
{
    Caffe__ModelDescription *message = &metadata->message;
    caffe__model_description__init(message);
    message->has_classes = model->classes > 0;
    message->classes = (uint32_t)model->classes;
    const sl_loader *loader = sl_model_get_loader(model);
    if (!loader)
        return message;
    message->class_name = (char **)sl_loader_get_info(loader)->class_names;
    message->n_class_name = sl_loader_get_info(loader)->class_count;
    if (!sl_loader_get_packer(loader))
        set_image_metadata(loader, metadata);
    return message;
}
