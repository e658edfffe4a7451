/* Opens nets with trained weights from a comma-separated list of .caffemodel files. Our snapshots record the
 * retargeted class count and the class names. */
#ifndef SL_MODEL_LOAD_WEIGHTS_H
#define SL_MODEL_LOAD_WEIGHTS_H

#include "train/model/model.h"

/* A single weights file and its metadata. */
typedef struct sl_weights_file {
    sl_document *file;                          /* NULL unless `paths` is one file. */
    const Caffe__ModelDescription *description; /* May be NULL. */
    sl_model_options options;                   /* With the class count that the weights need. */
} sl_weights_file;

/* Build a model from weights->options between these two calls, and close weights->file after them. */
sl_status sl_open_weights_file(const sl_model_options *options, const char *paths, sl_weights_file *weights,
                               sl_error *err);
sl_status sl_load_weights_file(const sl_weights_file *weights, const char *paths, sl_model *model,
                               sl_error *err);
/* Fails if the model's data gives a label another class name than `weights` records. */
sl_status sl_check_saved_class_names(const sl_weights_file *weights, const char *paths, const sl_model *model,
                                     sl_error *err);

/* As sl_model_open(), but if *model was set, close it even after a failure. */
sl_status sl_model_open_trained(const sl_model_options *options, const char *paths, sl_model **model,
                                sl_error *err);

#endif
