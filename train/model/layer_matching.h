/* Matches the layers of two nets by name, allowing duplicate names. */
#ifndef SL_MODEL_LAYER_MATCHING_H
#define SL_MODEL_LAYER_MATCHING_H

#include "common/base/hash_table.h"
#include "formats/caffe/schema/net.pb-c.h"

/* What must be equal besides the name. Try each level for all layers, in this order. */
typedef enum sl_layer_match_level {
    SL_MATCH_TOP_AND_TYPE,
    SL_MATCH_TYPE,
    SL_MATCH_NAME,
    SL_MATCH_LEVEL_COUNT
} sl_layer_match_level;

/* The candidate layers. Set `arena`, from which it allocates, and zero the rest. */
typedef struct sl_layer_matcher {
    sl_arena *arena;
    sl_string_map queues[SL_MATCH_LEVEL_COUNT];
} sl_layer_matcher;

/* `item` identifies the layer, and must not be NULL. */
sl_status sl_layer_matcher_add(sl_layer_matcher *matcher, const Caffe__LayerParameter *layer,
                               const void *item, sl_error *err);
/* If *item is NULL, claims the first unclaimed candidate that matches `layer` at `level`, if any. */
sl_status sl_layer_matcher_claim(sl_layer_matcher *matcher, const Caffe__LayerParameter *layer,
                                 sl_layer_match_level level, const void **item, sl_error *err);

#endif
