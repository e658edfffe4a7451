/* Converts any net, even a training-only one, into an inference (deploy) net. */
#ifndef SL_PREDICT_DEPLOY_NET_H
#define SL_PREDICT_DEPLOY_NET_H

#include "common/base/arena.h"
#include "common/base/error.h"
#include "formats/caffe/schema/net.pb-c.h"

typedef struct sl_deploy_net {
    Caffe__NetParameter net;           /* For the TEST phase. Its unchanged layers are the original's. */
    const Caffe__LayerParameter *data; /* Its one data layer, with only the images as top; or NULL. */
    const Caffe__TransformationParameter *preprocessing; /* NULL if the net does not specify it. */
} sl_deploy_net;

/* Drops the layers that need labels. Where only a loss defines the meaning of the outputs, it is replaced by
 * a Softmax or a DetectionOutput. New messages are allocated in `arena`. */
sl_status sl_deploy_convert_net(const Caffe__NetParameter *net, sl_arena *arena, sl_deploy_net *deployed,
                                sl_error *err);

#endif
