/* Parameter counts and FLOPs per layer. */
#ifndef SL_MODEL_LAYER_STATS_H
#define SL_MODEL_LAYER_STATS_H

#include "train/model/net.h"

typedef struct sl_layer_stats {
    size_t parameter_count; /* Shared parameters count for their first user. */
    /* Of a forward pass over one batch: two per multiplication in a direct convolution or matrix product,
     * regardless of the kernel's algorithm. */
    double flops;
} sl_layer_stats;

/* `stats` has one element per layer. */
void sl_net_compute_layer_stats(const sl_net *net, sl_layer_stats *stats);

#endif
