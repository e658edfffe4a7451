#include "train/model/layer_matching.h"

#include "train/layers/layer.h"

/* Linked into one queue per match level. */
typedef struct candidate {
    const void *item; /* NULL once claimed. */
    struct candidate *next[SL_MATCH_LEVEL_COUNT];
} candidate;

typedef struct candidate_queue {
    candidate *first, *last;
} candidate_queue;

static sl_status find_queue(sl_layer_matcher *matcher, const Caffe__LayerParameter *layer,
                            sl_layer_match_level level, candidate_queue **found, sl_error *err)
{
    const char *type = layer->type && level <= SL_MATCH_TYPE ? layer->type : "";
    const char *top = layer->n_top && level == SL_MATCH_TOP_AND_TYPE ? layer->top[0] : "";
    const char *key = sl_arena_printf(matcher->arena, "%s\n%s\n%s", sl_layer_get_name(layer), type, top);
    if (!key)
        return sl_fail_memory(err);
    *found = sl_string_map_get(&matcher->queues[level], key);
    if (*found)
        return SL_OK;
    *found = sl_arena_alloc(matcher->arena, 1, sizeof **found);
    return *found ? sl_string_map_put(&matcher->queues[level], matcher->arena, key, *found, err)
                  : sl_fail_memory(err);
}

sl_status sl_layer_matcher_add(sl_layer_matcher *matcher, const Caffe__LayerParameter *layer,
                               const void *item, sl_error *err)
{
    candidate *added = sl_arena_alloc(matcher->arena, 1, sizeof *added);
    if (!added)
        return sl_fail_memory(err);
    added->item = item;
    for (sl_layer_match_level level = 0; level < SL_MATCH_LEVEL_COUNT; level++) {
        candidate_queue *matches;
        SL_TRY(find_queue(matcher, layer, level, &matches, err));
        *(matches->first ? &matches->last->next[level] : &matches->first) = added;
        matches->last = added;
    }
    return SL_OK;
}

sl_status sl_layer_matcher_claim(sl_layer_matcher *matcher, const Caffe__LayerParameter *layer,
                                 sl_layer_match_level level, const void **item, sl_error *err)
{
    if (*item)
        return SL_OK;
    candidate_queue *matches;
    SL_TRY(find_queue(matcher, layer, level, &matches, err));
    for (; matches->first && !*item; matches->first = matches->first->next[level]) {
        *item = matches->first->item;
        matches->first->item = nullptr;
    }
    return SL_OK;
}
