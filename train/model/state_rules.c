#include "train/model/state_rules.h"

#include <string.h>

#include "train/model/internal.h"

static bool has_stage(const Caffe__NetState *state, const char *stage)
{
    for (size_t i = 0; state && i < state->n_stage; i++)
        if (strcmp(state->stage[i], stage) == 0)
            return true;
    return false;
}

static size_t count_active_stages(const sl_net_filter *net, char *const *stages, size_t count)
{
    size_t active = 0;
    for (size_t i = 0; i < count; i++)
        active += has_stage(net->state, stages[i]) || has_stage(net->definition->state, stages[i]);
    return active;
}

static int get_level(const sl_net_filter *net)
{
    if (net->state && net->state->has_level)
        return net->state->level;
    return net->definition->state ? net->definition->state->level : 0;
}

static bool matches_rule(const sl_net_filter *net, const Caffe__NetStateRule *rule)
{
    return (!rule->has_phase || rule->phase == net->phase) &&
           (!rule->has_min_level || get_level(net) >= rule->min_level) &&
           (!rule->has_max_level || get_level(net) <= rule->max_level) &&
           count_active_stages(net, rule->stage, rule->n_stage) == rule->n_stage &&
           count_active_stages(net, rule->not_stage, rule->n_not_stage) == 0;
}

static bool matches_any_rule(const sl_net_filter *net, Caffe__NetStateRule *const *rules, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (matches_rule(net, rules[i]))
            return true;
    return false;
}

bool sl_net_includes_layer(const sl_net_filter *net, const Caffe__LayerParameter *layer)
{
    return layer->n_include ? matches_any_rule(net, layer->include, layer->n_include)
                            : !matches_any_rule(net, layer->exclude, layer->n_exclude);
}

sl_status sl_net_select_layers(sl_net *net, sl_error *err)
{
    const Caffe__LayerParameter **selected;
    SL_NET_ALLOC(net, selected, net->definition->n_layer, err);
    SL_NET_ALLOC(net, net->layers, net->definition->n_layer, err);
    net->info.layers = selected;
    sl_net_filter filter = {net->definition, net->options.phase, net->options.state};
    for (size_t i = 0; i < net->definition->n_layer; i++) {
        const Caffe__LayerParameter *layer = net->definition->layer[i];
        if (layer->n_include && layer->n_exclude) {
            sl_layer invalid_layer = {.document = net->document, .definition = layer};
            return sl_layer_fail_invalid(&invalid_layer, nullptr, "exclude", err,
                                         "it has both include and exclude rules; keep one kind");
        }
        if (sl_net_includes_layer(&filter, layer)) {
            net->layers[net->info.layer_count].definition = layer;
            selected[net->info.layer_count++] = layer;
        }
    }
    if (net->info.layer_count == 0)
        return sl_fail(err, SL_INVALID,
                       "%s: the net has no layers in phase %s; add some, or check their rules",
                       sl_document_get_location(net->document, net->definition, nullptr).text,
                       net->options.phase == CAFFE__PHASE__TRAIN ? "TRAIN" : "TEST");
    return SL_OK;
}
