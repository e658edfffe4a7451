#include "train/solver/divergence.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "train/layers/layer.h"

enum { KEYS_PER_LINE = 8 };

typedef struct key_line {
    char text[KEYS_PER_LINE * (sizeof(sl_short_text) + 1)];
} key_line;

static key_line format_key_line(const sl_feed *feed, int first)
{
    key_line line = {""};
    size_t length = 0;
    for (int i = first; i < feed->batch->count && i - first < KEYS_PER_LINE; i++)
        length += (size_t)snprintf(line.text + length, sizeof line.text - length, " %s",
                                   sl_loader_get_key(feed->loader, feed->batch->records[i]).text);
    return line;
}

static sl_status list_records(const sl_model *model, sl_buffer *lines, sl_error *err)
{
    for (const sl_feed *feed = model->feeds; feed < model->feeds + model->feed_count; feed++) {
        SL_TRY(sl_buffer_printf(lines, err, "The batch from %s held these records:\n",
                                sl_loader_get_info(feed->loader)->source));
        for (int first = 0; first < feed->batch->count; first += KEYS_PER_LINE)
            SL_TRY(sl_buffer_printf(lines, err, "   %s\n", format_key_line(feed, first).text));
    }
    return SL_OK;
}

/* Only the root rank logs, so the diverged rank sends it the lines. */
static sl_status log_records(const sl_model *model, int rank, sl_error *err)
{
    const sl_process_group *group = model->options.group;
    sl_buffer lines = {0}, *gathered = nullptr;
    sl_status status = rank == sl_process_group_get_rank(group) ? list_records(model, &lines, err) : SL_OK;
    if (status == SL_OK)
        status = sl_process_group_all_gather(group, sl_buffer_get_bytes(&lines), &gathered, err);
    for (size_t at = 0, length; status == SL_OK && at < gathered[rank].size; at += length + 1) {
        const char *line = (const char *)gathered[rank].data + at;
        length = strcspn(line, "\n");
        sl_log("%.*s", (int)length, line);
    }
    sl_process_group_free_gathered(group, gathered);
    sl_buffer_free(&lines);
    return status;
}

/* Finds the rank whose `layer` is earliest: an all-reduce may have spread non-finite values to later layers
 * on the others. */
static sl_status find_diverged_rank(const sl_model *model, const Caffe__LayerParameter *layer, int *first,
                                    sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(model->net);
    double *layer_indices = calloc((size_t)info->rank_info.world_size, sizeof *layer_indices);
    if (!layer_indices)
        return sl_fail_memory(err);
    size_t layer_index = 0;
    while (layer_index < info->layer_count && info->layers[layer_index] != layer)
        layer_index++;
    layer_indices[info->rank_info.rank] = (double)layer_index;
    sl_status status = sl_comm_all_reduce_sum(sl_process_group_get_comm(model->options.group), layer_indices,
                                              (size_t)info->rank_info.world_size, err);
    *first = 0;
    for (int rank = 1; rank < info->rank_info.world_size; rank++)
        *first = layer_indices[rank] < layer_indices[*first] ? rank : *first;
    free(layer_indices);
    return status;
}

static sl_status fail_diverged(const sl_model *model, const Caffe__LayerParameter *layer, int iteration,
                               float loss, sl_error *err)
{
    bool has_feeds = model->feed_count > 0;
    return sl_fail(err, SL_DIVERGED,
                   "the loss is %s at iteration %d, first going wrong in layer '%s', on records%s%s; lower "
                   "base_lr, set clip_gradients, or check those records and their scale",
                   isnan(loss) ? "NaN" : "infinite", iteration,
                   layer ? sl_layer_get_name(layer) : "(the sum of the losses)",
                   has_feeds             ? format_key_line(model->feeds, 0).text
                   : model->options.host ? " that the program gave"
                                         : " of DummyData",
                   has_feeds && model->feeds->batch->count > KEYS_PER_LINE ? " and the others listed above"
                                                                           : "");
}

sl_status sl_divergence_report(const sl_model *model, int iteration, float loss, sl_error *err)
{
    sl_process_group *group = model->options.group;
    const Caffe__LayerParameter *layer;
    int rank;
    SL_TRY(sl_net_find_divergence(model->net, &layer, err));
    SL_TRY(find_diverged_rank(model, layer, &rank, err));
    SL_TRY(log_records(model, rank, err));
    sl_status local_status =
        rank == sl_process_group_get_rank(group) ? fail_diverged(model, layer, iteration, loss, err) : SL_OK;
    return sl_process_group_sync_status(group, local_status, nullptr, err);
}
