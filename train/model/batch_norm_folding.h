/* BatchNorm folding at load time: deploy nets such as MobileNet-SSD's have a convolution bias where the
 * training net had BatchNorm and Scale layers. */
#ifndef SL_MODEL_BATCH_NORM_FOLDING_H
#define SL_MODEL_BATCH_NORM_FOLDING_H

#include "common/base/arena.h"
#include "common/base/error.h"
#include "formats/caffe/schema/net.pb-c.h"

/* Whether layer `index` of a caffemodel is a convolution without a bias, followed by a BatchNorm. */
bool sl_caffemodel_can_fold_batch_norm(const Caffe__NetParameter *model, size_t index);

/* Sets *folded to a copy of such a layer, with the BatchNorm and any following Scale folded into its filters
 * and bias. */
sl_status sl_caffemodel_fold_batch_norm(const Caffe__NetParameter *model, size_t index, sl_arena *arena,
                                        Caffe__LayerParameter *folded, sl_error *err);

#endif
