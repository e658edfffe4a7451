/* Evaluates NetStateRule include and exclude rules against a phase, level and stages. */
#ifndef SL_MODEL_STATE_RULES_H
#define SL_MODEL_STATE_RULES_H

#include "formats/caffe/schema/net.pb-c.h"

typedef struct sl_net_filter {
    const Caffe__NetParameter *definition;
    Caffe__Phase phase;
    const Caffe__NetState *state; /* On top of the definition's own. May be NULL. */
} sl_net_filter;

bool sl_net_includes_layer(const sl_net_filter *net, const Caffe__LayerParameter *layer);

#endif
