#include "train/solver/replica_sync.h"

#include "common/base/log.h"

static bool uses_local_sgd(const sl_replica_sync *replica_sync)
{
    return replica_sync->options.local_steps > 1;
}

static void log_sync_mode(const sl_replica_sync *replica_sync)
{
    int ranks = sl_comm_get_rank_info(replica_sync->comm).world_size;
    bool is_bf16 = replica_sync->options.format == SL_WIRE_BF16;
    sl_log("Sharing each batch among %d ranks (%s)", ranks, sl_comm_get_description(replica_sync->comm));
    if (!uses_local_sgd(replica_sync))
        sl_log("Gradients are averaged at every step, in %s", is_bf16 ? "bf16" : "fp32");
    else
        sl_log("Weights are averaged every %d steps%s", replica_sync->options.local_steps,
               is_bf16 ? "; --exchange has no effect, since bf16 would round small updates away" : "");
}

sl_status sl_replica_sync_open(sl_replica_sync *replica_sync, sl_model *model, sl_optimizer *optimizer,
                               sl_replica_sync_options options, sl_error *err)
{
    *replica_sync = (sl_replica_sync){.options = options, .model = model, .optimizer = optimizer};
    if (sl_process_group_get_size(model->options.group) == 1) {
        if (uses_local_sgd(replica_sync) || options.format != SL_WIRE_FP32)
            sl_log("--%s has no effect on one rank",
                   uses_local_sgd(replica_sync) ? "local-steps" : "exchange");
        return SL_OK;
    }
    const sl_net_info *info = sl_net_get_info(model->net);
    SL_TRY(sl_comm_attach(model->options.group->comm, model->options.device, err));
    replica_sync->comm = model->options.group->comm;
    log_sync_mode(replica_sync);
    /* Fillers may round differently from one machine to the next. */
    model->options.device->parameter_version++;
    return sl_comm_broadcast(replica_sync->comm, info->weights, info->flat_count, err);
}

void sl_replica_sync_close(sl_replica_sync *replica_sync)
{
    if (replica_sync->comm)
        sl_comm_detach(replica_sync->comm);
    replica_sync->comm = nullptr;
}

static sl_status start_weight_all_reduce(const sl_replica_sync *replica_sync, size_t offset, size_t count,
                                         sl_error *err)
{
    if (!count)
        return SL_OK;
    replica_sync->model->options.device->parameter_version++;
    return sl_comm_start_all_reduce(replica_sync->comm,
                                    sl_net_get_info(replica_sync->model->net)->weights + offset, count,
                                    SL_WIRE_FP32, err);
}

sl_status sl_replica_sync_backward(sl_replica_sync *replica_sync, int pass, sl_error *err)
{
    sl_net *net = replica_sync->model->net;
    if (!replica_sync->comm || uses_local_sgd(replica_sync) ||
        pass + 1 < replica_sync->optimizer->config.iter_size) {
        SL_TRY(sl_net_backward(net, err));
        return sl_optimizer_accumulate(replica_sync->optimizer, pass, err);
    }
    /* Running statistics are averaged at every step, so that taking a snapshot does not affect the run. */
    const sl_net_info *info = sl_net_get_info(net);
    SL_TRY(start_weight_all_reduce(replica_sync, info->trained_count, info->statistics_count, err));
    for (size_t i = 0; i < info->bucket_count; i++) {
        SL_TRY(sl_net_backward_bucket(net, i, err));
        SL_TRY(sl_optimizer_accumulate_bucket(replica_sync->optimizer, i, err));
        SL_TRY(sl_comm_start_all_reduce(replica_sync->comm,
                                        replica_sync->optimizer->gradients + info->buckets[i].offset,
                                        info->buckets[i].count, replica_sync->options.format, err));
    }
    return sl_comm_wait_all_reduces(replica_sync->comm, err);
}

sl_status sl_replica_sync_end_step(sl_replica_sync *replica_sync, int64_t steps, sl_error *err)
{
    replica_sync->weights_differ = replica_sync->comm && uses_local_sgd(replica_sync);
    return replica_sync->weights_differ && steps % replica_sync->options.local_steps == 0
               ? sl_replica_sync_average_weights(replica_sync, err)
               : SL_OK;
}

sl_status sl_replica_sync_average_weights(sl_replica_sync *replica_sync, sl_error *err)
{
    if (!replica_sync->weights_differ)
        return SL_OK;
    replica_sync->weights_differ = false;
    const sl_net_info *info = sl_net_get_info(replica_sync->model->net);
    SL_TRY(start_weight_all_reduce(replica_sync, 0, info->trained_count + info->statistics_count, err));
    return sl_comm_wait_all_reduces(replica_sync->comm, err);
}
