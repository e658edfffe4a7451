/* Shared by the loss layers: labels, and loss normalization. */
#ifndef SL_LAYERS_LOSS_H
#define SL_LAYERS_LOSS_H

#include "train/layers/layer.h"

/* The size of the first bottom's first axis, or 1 for a scalar. */
size_t sl_loss_get_batch_size(const sl_layer *layer);

/* The loss normalizer: `all` for FULL, `batch` for BATCH_SIZE, 1 for NONE, and 0 for VALID, where the op
 * counts the labels. */
float sl_loss_get_divisor(const Caffe__LossParameter *loss, size_t all, size_t batch);
/* Whether the normalization is FULL or BATCH_SIZE. */
bool sl_loss_is_normalized_by_size(const Caffe__LossParameter *loss);

/* sl_layer_set_reduction() for a loss whose BATCH_SIZE spans the first `batch_axes`. For VALID, the optional
 * `valid_mask` marks the terms to count. */
void sl_loss_set_reduction(sl_layer *layer, const Caffe__LossParameter *loss, int batch_axes,
                           sl_tensor valid_mask);
/* Declares that the first top is divided by the number of ones in `flags`, and returns that count. */
sl_tensor sl_loss_set_weighted_reduction(sl_layer *layer, sl_tensor flags);

/* The second bottom, as one label for each prediction. Rows that a Filter has dropped get an ignored label,
 * which is set in `classes`. */
sl_status sl_loss_read_labels(sl_layer *layer, sl_class_scores *classes, sl_tensor *labels, sl_error *err);
/* 1 for each label that is not ignored, and otherwise 0. */
sl_tensor sl_loss_emit_valid_mask(sl_graph *graph, sl_tensor labels, int ignored_label);

/* Converts a mean over the whole batch into one over the rows that a Filter has kept, and updates the
 * reduction. */
sl_tensor sl_loss_rescale_to_valid_rows(sl_layer *layer, sl_tensor mean);
/* Sets the first top to `factor` times the sum of `terms`, divided by the batch size. */
void sl_loss_emit_batch_mean(sl_layer *layer, sl_tensor terms, float factor);
/* Likewise, normalized as `loss` specifies. `divisor` is from sl_loss_get_divisor(), for `all` labels; the
 * optional `valid_mask` marks those not ignored. Call sl_loss_set_reduction() first. */
void sl_loss_emit_normalized(sl_layer *layer, sl_tensor terms, const Caffe__LossParameter *loss,
                             float divisor, size_t all, sl_tensor valid_mask);

#endif
