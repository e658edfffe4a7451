/* The registry of layer types. */
#ifndef SL_LAYERS_REGISTRY_H
#define SL_LAYERS_REGISTRY_H

#include "common/base/arena.h"
#include "train/layers/layer.h"

typedef struct sl_arity {
    size_t min, max;
} sl_arity;

typedef struct sl_layer_type {
    const char *name;
    sl_lower *lower;
    sl_arity bottoms, tops;
    const char *settings[3]; /* The *_param blocks that it reads. */
    bool is_input;           /* Its tops are the net's inputs. */
    bool is_loss;            /* Its first top has a loss weight of 1 by default, and need not be named. */
    bool
        mixes_rows; /* It mixes axis 0, other than by its `axis` field, so it cannot follow a Filter layer. */
} sl_layer_type;

/* Given layer->document and layer->definition, finds the type, checks the numbers of bottoms and tops, and
 * sets those counts and layer->settings, whose defaults come from `arena`. */
sl_status sl_layer_prepare(sl_layer *layer, sl_arena *arena, const sl_layer_type **type, sl_error *err);

sl_lower sl_lower_data, sl_lower_input;
sl_lower sl_lower_image_data, sl_lower_memory_data, sl_lower_dummy_data, sl_lower_sequence_data;
sl_lower sl_lower_convolution, sl_lower_depthwise, sl_lower_deconvolution, sl_lower_im2col;
sl_lower sl_lower_pooling, sl_lower_spp, sl_lower_inner_product, sl_lower_parameter;
sl_lower sl_lower_relu, sl_lower_relu6, sl_lower_prelu, sl_lower_elu, sl_lower_swish, sl_lower_clip;
sl_lower sl_lower_sigmoid, sl_lower_tanh, sl_lower_bnll, sl_lower_abs_val, sl_lower_threshold;
sl_lower sl_lower_power, sl_lower_exp, sl_lower_log, sl_lower_dropout;
sl_lower sl_lower_lrn, sl_lower_batch_norm, sl_lower_mvn, sl_lower_scale, sl_lower_bias, sl_lower_normalize;
sl_lower sl_lower_softmax, sl_lower_softmax_loss, sl_lower_infogain_loss, sl_lower_accuracy;
sl_lower sl_lower_euclidean_loss, sl_lower_smooth_l1_loss, sl_lower_contrastive_loss, sl_lower_hinge_loss;
sl_lower sl_lower_multinomial_logistic_loss, sl_lower_sigmoid_cross_entropy_loss;
sl_lower sl_lower_flatten, sl_lower_reshape, sl_lower_permute, sl_lower_split;
sl_lower sl_lower_concat, sl_lower_slice, sl_lower_crop, sl_lower_tile, sl_lower_eltwise, sl_lower_reduction;
sl_lower sl_lower_embed, sl_lower_batch_reindex, sl_lower_filter, sl_lower_arg_max;
sl_lower sl_lower_rnn, sl_lower_lstm, sl_lower_lstm_unit;
sl_lower sl_lower_prior_box, sl_lower_multibox_loss, sl_lower_detection_output, sl_lower_detection_evaluate;

#endif
