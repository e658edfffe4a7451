#include "train/loader/ignored_fields.h"

#include <string.h>

#include "common/base/log.h"
#include "formats/caffe/data_layer.h"
#include "formats/caffe/message/reflection.h"
#include "train/loader/source.h"

/* `block` may be NULL. */
static void warn_if_set(const sl_document *document, const void *block, const char *field, const char *reason)
{
    if (block && sl_field_is_set(block, sl_field_find_by_name(block, field)))
        sl_log("%s: %s has no effect: %s", sl_document_get_location(document, block, field).text, field,
               reason);
}

/* Caffe reads these from the block only in the old 'layers' syntax, whose upgrade has moved them. */
static void warn_misplaced_transforms(const sl_document *document, const void *block)
{
    static const char *const fields[] = {"scale", "mean_file", "crop_size", "mirror"};
    for (size_t i = 0; i < SL_COUNT(fields); i++)
        warn_if_set(document, block, fields[i],
                    "as in Caffe, it counts only in transform_param; move it there");
}

static void warn_data_fields(const sl_document *document, const Caffe__DataParameter *data,
                             const sl_store *store)
{
    const sl_store_summary *summary = sl_store_get_summary(store);
    warn_misplaced_transforms(document, data);
    warn_if_set(document, data, "rand_skip", "Caffe 1.0 ignores it too");
    warn_if_set(document, data, "prefetch", "the loader chooses how many batches to prepare");
    if (summary->sequences)
        warn_if_set(document, data, "force_encoded_color", "sequences have no colours");
    const char *requested_backend = data->backend == CAFFE__DATA_PARAMETER__DB__LMDB ? "lmdb" : "leveldb";
    if (summary->backend && strcmp(requested_backend, summary->backend) != 0)
        warn_if_set(document, data, "backend", "the database is of the other kind, and is read as it is");
}

static void warn_transform_fields(const sl_document *document,
                                  const Caffe__TransformationParameter *transform, bool has_boxes)
{
    if (transform->crop_size) {
        warn_if_set(document, transform, "crop_h", "crop_size overrides it");
        warn_if_set(document, transform, "crop_w", "crop_size overrides it");
    }
    if (!has_boxes)
        warn_if_set(document, transform, "emit_constraint", "this layer reads no boxes");
    if (transform->resize_param && transform->resize_param->prob != 1)
        warn_if_set(document, transform->resize_param, "prob", "as in Caffe-SSD, every image is resized");
    warn_if_set(document, transform->noise_param, "prob", "as in Caffe-SSD, every image gets the noise");
}

void sl_warn_ignored_fields(const sl_document *document, const Caffe__LayerParameter *layer,
                            const sl_store *store)
{
    bool has_boxes = sl_layer_has_type(layer, "AnnotatedData");
    if (sl_layer_get_image_data_param(layer)) {
        warn_misplaced_transforms(document, layer->image_data_param);
        if (!sl_source_is_list(store)) {
            warn_if_set(document, layer->image_data_param, "root_folder", "the images are in a store");
            warn_if_set(document, layer->image_data_param, "shuffle", "a store is shuffled for training");
        }
    } else if (layer->data_param) {
        warn_data_fields(document, layer->data_param, store);
    }
    if (layer->transform_param)
        warn_transform_fields(document, layer->transform_param, has_boxes);
    if (has_boxes) {
        warn_if_set(document, layer->annotated_data_param, "label_map_file",
                    "class names come from the store");
        warn_if_set(document, layer->annotated_data_param, "anno_type", "each record states its own");
    }
}
