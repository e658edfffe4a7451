#include "train/model/load_weights.h"

#include "common/base/files.h"
#include "common/base/log.h"
#include "train/model/validate_data.h"

sl_status sl_open_weights_file(const sl_model_options *options, const char *paths, sl_weights_file *weights,
                               sl_error *err)
{
    *weights = (sl_weights_file){.options = *options};
    if (sl_file_get_kind(paths) != SL_FILE)
        return SL_OK;
    SL_TRY(sl_document_read_binary(paths, &caffe__net_parameter__descriptor, &weights->file, err));
    const Caffe__ModelDescription *saved =
        ((const Caffe__NetParameter *)sl_document_get_root(weights->file))->description;
    weights->description = saved;
    if (saved && saved->classes && options->classes <= 0)
        weights->options.classes = (int)SL_MIN(saved->classes, INT32_MAX);
    return SL_OK;
}

sl_status sl_load_weights_file(const sl_weights_file *weights, const char *paths, sl_model *model,
                               sl_error *err)
{
    if (!weights->file)
        return sl_model_load_weights(model, paths, nullptr, err);
    sl_log("Loading weights from %s", paths);
    return sl_net_load_weights_document(model->net, weights->file, err);
}

sl_status sl_check_saved_class_names(const sl_weights_file *weights, const char *paths, const sl_model *model,
                                     sl_error *err)
{
    const Caffe__ModelDescription *saved = weights->description;
    if (!saved)
        return SL_OK;
    return sl_data_check_class_names((const char *const *)saved->class_name, saved->n_class_name, paths,
                                     sl_model_get_loader(model), err);
}

sl_status sl_model_open_trained(const sl_model_options *options, const char *paths, sl_model **model,
                                sl_error *err)
{
    sl_weights_file weights;
    SL_TRY(sl_open_weights_file(options, paths, &weights, err));
    sl_status status = sl_model_open(&weights.options, model, err);
    if (status == SL_OK)
        status = sl_load_weights_file(&weights, paths, *model, err);
    /* A program may want features from other data, or to fine-tune on it. */
    sl_error mismatch;
    if (status == SL_OK && sl_check_saved_class_names(&weights, paths, *model, &mismatch) != SL_OK)
        sl_log("Warning: %s", mismatch.message);
    sl_document_close(weights.file);
    return status;
}
