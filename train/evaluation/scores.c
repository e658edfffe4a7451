#include "train/evaluation/scores.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "common/base/log.h"

bool sl_output_has_detections(const sl_net_output *output)
{
    return strcmp(output->layer->type, "DetectionOutput") == 0 ||
           strcmp(output->layer->type, "DetectionEvaluate") == 0;
}

sl_status sl_scores_init(sl_scores *scores, const sl_net *net, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(net);
    *scores = (sl_scores){0};
    scores->outputs = sl_arena_alloc(&scores->arena, info->output_count, sizeof *scores->outputs);
    if (!scores->outputs)
        return sl_fail_memory(err);
    for (size_t i = 0; i < info->output_count; i++) {
        if (strcmp(info->outputs[i].layer->type, "AnnotatedData") == 0)
            continue;
        sl_score *score = &scores->outputs[scores->count++];
        score->output = &info->outputs[i];
        score->index = i;
        size_t shard_count = score->output->shard_chunks ? (size_t)info->rank_info.world_size : 1;
        score->count = sl_output_has_detections(score->output)
                           ? 1
                           : shard_count * sl_shape_count_elements(&score->output->shape);
        score->sums = sl_arena_alloc(&scores->arena, score->count, sizeof *score->sums);
        score->weights = sl_arena_alloc(&scores->arena, score->count, sizeof *score->weights);
        score->latest = sl_arena_alloc(&scores->arena, score->count, sizeof *score->latest);
        if (!score->sums || !score->weights || !score->latest)
            return sl_fail_memory(err);
    }
    return SL_OK;
}

void sl_scores_free(sl_scores *scores)
{
    sl_arena_free(&scores->arena);
}

void sl_scores_reset(sl_scores *scores)
{
    for (size_t i = 0; i < scores->count; i++) {
        sl_score *score = &scores->outputs[i];
        memset(score->sums, 0, score->count * sizeof *score->sums);
        memset(score->weights, 0, score->count * sizeof *score->weights);
    }
}

/* Maps `local_index` among this rank's `count` values of an output to the index among those of all ranks. */
static size_t get_global_index(const sl_net *net, const sl_net_output *output, size_t count,
                               size_t local_index)
{
    if (!output->shard_chunks)
        return local_index;
    sl_rank_info rank_info = sl_net_get_info(net)->rank_info;
    size_t length = count / output->shard_chunks;
    return (local_index / length * (size_t)rank_info.world_size + (size_t)rank_info.rank) * length +
           local_index % length;
}

sl_status sl_scores_add(sl_scores *scores, sl_net *net, double weight, sl_error *err)
{
    for (size_t i = 0; i < scores->count; i++) {
        sl_score *score = &scores->outputs[i];
        if (sl_output_has_detections(score->output))
            continue;
        size_t count = sl_shape_count_elements(&sl_net_get_info(net)->outputs[score->index].shape);
        assert(count <= score->count);
        SL_TRY(sl_net_read_output(net, score->index, score->latest, err));
        for (size_t at = 0; at < count; at++) {
            size_t global_index = get_global_index(net, score->output, count, at);
            score->sums[global_index] += weight * score->latest[at];
            score->weights[global_index] += weight;
        }
    }
    return SL_OK;
}

sl_status sl_scores_all_reduce(sl_scores *scores, const sl_process_group *group, sl_error *err)
{
    for (sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++) {
        SL_TRY(sl_comm_all_reduce_sum(sl_process_group_get_comm(group), score->sums, score->count, err));
        SL_TRY(sl_comm_all_reduce_sum(sl_process_group_get_comm(group), score->weights, score->count, err));
    }
    return SL_OK;
}

double sl_score_get_mean(const sl_score *score, size_t index)
{
    if (score->ap_result)
        return score->ap_result->mean;
    return score->weights[index] > 0 ? score->sums[index] / score->weights[index] : 0;
}

sl_short_text sl_score_format(const sl_score *score, size_t index)
{
    sl_short_text line;
    double mean = sl_score_get_mean(score, index), weight = score->output->loss_weight;
    if (weight != 0)
        snprintf(line.text, sizeof line.text, "%g (* %g = %g loss)", mean, weight, weight * mean);
    else
        snprintf(line.text, sizeof line.text, "%g", mean);
    return line;
}

double sl_scores_get_loss(const sl_scores *scores)
{
    double loss = 0;
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++)
        for (size_t at = 0; score->output->loss_weight != 0 && at < score->count; at++)
            loss += score->output->loss_weight * sl_score_get_mean(score, at);
    return loss;
}

void sl_scores_log(const sl_scores *scores, const char *kind)
{
    size_t number = 0;
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++)
        for (size_t at = 0; at < score->count; at++)
            sl_log("    %s net output #%zu: %s = %s", kind, number++, score->output->name,
                   sl_score_format(score, at).text);
}
