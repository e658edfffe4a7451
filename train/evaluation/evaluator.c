#include "train/evaluation/evaluator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/platform/process.h"
#include "train/model/load_weights.h"

static sl_status count_records(const sl_model *model, uint64_t *records, sl_error *err)
{
    *records = 0;
    for (const sl_feed *feed = model->feeds; feed < model->feeds + model->feed_count; feed++) {
        if (feed->shape.batch != model->feeds->shape.batch)
            return sl_fail(
                err, SL_UNSUPPORTED,
                "%s: the data layers of a test net must have one batch_size; make this one %d",
                sl_document_get_location(model->options.source.document, feed->layer, nullptr).text,
                model->feeds->shape.batch);
        *records = SL_MAX(*records, sl_loader_get_info(feed->loader)->records);
    }
    return SL_OK;
}

static sl_status init_detection_evaluators(sl_evaluator *evaluator, sl_ap_protocol protocol, sl_error *err)
{
    sl_scores *scores = &evaluator->scores;
    evaluator->detection_evaluators = calloc(scores->count + 1, sizeof *evaluator->detection_evaluators);
    if (!evaluator->detection_evaluators)
        return sl_fail_memory(err);
    for (size_t i = 0; i < scores->count; i++) {
        const Caffe__LayerParameter *layer = scores->outputs[i].output->layer;
        if (!sl_output_has_detections(scores->outputs[i].output))
            continue;
        SL_TRY(sl_model_require_loader(evaluator->model, err));
        sl_loader *loader = sl_model_get_loader(evaluator->model);
        if (!sl_loader_get_info(loader)->max_boxes)
            return sl_fail(err, SL_INVALID,
                           "%s: has no boxes to score layer '%s' against; test on a detection store",
                           sl_loader_get_info(loader)->source, layer->name);
        SL_TRY(sl_detection_evaluator_init(&evaluator->detection_evaluators[i], sl_loader_store(loader),
                                           sl_detection_eval_get_config(layer, protocol), err));
        scores->outputs[i].ap_result = &evaluator->detection_evaluators[i].result;
    }
    return SL_OK;
}

static sl_status evaluate_detections(sl_evaluator *evaluator, sl_net *net, size_t score, sl_error *err)
{
    const sl_batch *batch = evaluator->model->feeds->batch;
    size_t output = evaluator->scores.outputs[score].index,
           count = sl_shape_count_elements(&sl_net_get_info(net)->outputs[output].shape);
    float *rows = malloc(count * sizeof *rows);
    sl_status status = rows ? sl_net_read_output(net, output, rows, err) : sl_fail_memory(err);
    size_t rows_per_image = count / SL_DETECTION_VALUES / (size_t)batch->count;
    for (int i = 0; i < batch->count && status == SL_OK; i++)
        status = sl_detection_evaluator_add_rows(
            &evaluator->detection_evaluators[score], batch->records[i], &batch->frames[i],
            rows + i * rows_per_image * SL_DETECTION_VALUES, rows_per_image, err);
    free(rows);
    return status;
}

/* Sets [first, end) to this rank's part of `count` items or, unless `divisible`, assigns all to the root
 * rank. The root rank's part is never the smaller. */
static void assign_rank_range(sl_evaluator *evaluator, uint64_t count, bool divisible)
{
    uint64_t rank = (uint64_t)sl_process_group_get_rank(evaluator->group);
    uint64_t ranks = divisible ? (uint64_t)sl_process_group_get_size(evaluator->group) : 1;
    if (!divisible && sl_process_group_get_size(evaluator->group) > 1)
        sl_log("Rank 0 tests alone, since this net's scores depend on the batches that came before");
    evaluator->first = SL_MIN(SL_DIV_UP(count * rank, ranks), count);
    evaluator->end = SL_MIN(SL_DIV_UP(count * (rank + 1), ranks), count);
}

static void assign_rank_batches(sl_evaluator *evaluator, uint64_t batch)
{
    assign_rank_range(evaluator, SL_DIV_UP(evaluator->records, batch),
                      !sl_net_get_info(evaluator->model->net)->is_stateful);
    evaluator->first = SL_MIN(evaluator->first * batch, evaluator->records);
    evaluator->end = SL_MIN(evaluator->end * batch, evaluator->records);
}

static sl_status plan_records(sl_evaluator *evaluator, int iterations, sl_error *err)
{
    uint64_t stored;
    SL_TRY(count_records(evaluator->model, &stored, err));

    uint64_t batch = (uint64_t)evaluator->model->feeds->shape.batch, requested = batch * (uint64_t)iterations;
    evaluator->records = requested && requested < stored ? requested : stored;
    if (requested && requested < stored)
        sl_log("Testing only the first %" PRIu64 " of %" PRIu64 " records; %" PRIu64
               " iterations would cover them all",
               requested, stored, SL_DIV_UP(stored, batch));
    else if (requested > stored)
        sl_log("%d iterations more than cover the %" PRIu64 " records; each is scored once", iterations,
               stored);

    evaluator->batches = evaluator->records / batch;
    assign_rank_batches(evaluator, batch);
    int remainder_size = (int)((evaluator->end - evaluator->first) % batch);
    return remainder_size
               ? sl_model_open_shared_net(evaluator->model, remainder_size, &evaluator->remainder_net, err)
               : SL_OK;
}

/* Only per-target means are independent of how the sequences are packed. */
static bool has_only_per_target_means(const sl_net *net)
{
    const sl_net_info *info = sl_net_get_info(net);
    for (size_t i = 0; i < info->output_count; i++)
        if (!info->outputs[i].is_count_normalized)
            return false;
    return true;
}

/* Each rank packs its own sequences. */
static void assign_rank_sequences(sl_evaluator *evaluator, sl_packer *packer, bool tests_all)
{
    assign_rank_range(evaluator, evaluator->sequence_end,
                      tests_all && has_only_per_target_means(evaluator->model->net));
    uint64_t first = evaluator->first;
    evaluator->sequence_end = evaluator->end;
    evaluator->first = sl_packer_start(packer, SL_UNBOUNDED, first).used_slots;
    evaluator->end = sl_packer_start(packer, SL_UNBOUNDED, evaluator->sequence_end).used_slots;
    evaluator->end = SL_MIN(evaluator->end, evaluator->records);
    sl_packer_skip_sequences(packer, first);
}

static void plan_sequences(sl_evaluator *evaluator, sl_loader *loader, int iterations)
{
    sl_packer *packer = sl_loader_get_packer(loader);
    uint64_t sequences = sl_loader_get_info(loader)->records;
    sl_packing_stats all = sl_packer_start(packer, SL_UNBOUNDED, sequences);
    sl_packing_stats tested = iterations ? sl_packer_start(packer, (uint64_t)iterations, sequences) : all;
    evaluator->records = tested.used_slots;
    evaluator->batches = tested.batches;
    if (tested.used_slots < all.used_slots)
        sl_log("Testing only the first %" PRIu64 " of %" PRIu64 " targets; %" PRIu64
               " iterations would cover them all",
               tested.used_slots, all.used_slots, all.batches);
    evaluator->sequence_end = sequences;
    evaluator->end = tested.used_slots;
    if (sl_process_group_get_size(evaluator->group) > 1)
        assign_rank_sequences(evaluator, packer, tested.used_slots == all.used_slots);
}

static sl_status plan_run(sl_evaluator *evaluator, int iterations, sl_error *err)
{
    const sl_model *model = evaluator->model;
    for (const sl_feed *feed = model->feeds; model->feed_count > 1 && feed < model->feeds + model->feed_count;
         feed++)
        if (sl_loader_get_packer(feed->loader))
            return sl_fail(
                err, SL_UNSUPPORTED, "%s: a test net with a SequenceData layer can have no other data layer",
                sl_document_get_location(model->options.source.document, feed->layer, nullptr).text);
    sl_loader *loader = sl_model_get_loader(model);
    if (loader && !sl_loader_get_packer(loader))
        return plan_records(evaluator, iterations, err);
    if (loader) {
        plan_sequences(evaluator, loader, iterations);
    } else {
        evaluator->records = evaluator->batches = (uint64_t)SL_MAX(iterations, 1);
        assign_rank_batches(evaluator, 1);
    }
    return SL_OK;
}

sl_status sl_evaluator_init(sl_evaluator *evaluator, const sl_model_options *options, int iterations,
                            sl_ap_protocol protocol, sl_error *err)
{
    *evaluator = (sl_evaluator){.group = options->group};
    sl_model_options unsharded_options = *options;
    unsharded_options.group = nullptr;
    SL_TRY(sl_model_open(&unsharded_options, &evaluator->model, err));
    SL_TRY(plan_run(evaluator, iterations, err));
    SL_TRY(sl_scores_init(&evaluator->scores, evaluator->model->net, err));
    return init_detection_evaluators(evaluator, protocol, err);
}

sl_status sl_evaluator_init_trained(sl_evaluator *evaluator, const sl_model_options *options,
                                    const char *paths, int iterations, sl_ap_protocol protocol,
                                    bool scores_labels, sl_error *err)
{
    sl_weights_file found;
    SL_TRY(sl_open_weights_file(options, paths, &found, err));
    sl_status status = sl_evaluator_init(evaluator, &found.options, iterations, protocol, err);
    if (status == SL_OK)
        status = sl_load_weights_file(&found, paths, evaluator->model, err);
    if (status == SL_OK)
        status = sl_net_require_loaded_weights(evaluator->model->net, paths, err);
    if (status == SL_OK && scores_labels)
        status = sl_check_saved_class_names(&found, paths, evaluator->model, err);
    sl_document_close(found.file);
    return status;
}

void sl_evaluator_free(sl_evaluator *evaluator)
{
    for (size_t i = 0; evaluator->detection_evaluators && i < evaluator->scores.count; i++)
        sl_detection_evaluator_free(&evaluator->detection_evaluators[i]);
    free(evaluator->detection_evaluators);
    sl_scores_free(&evaluator->scores);
    if (evaluator->remainder_net)
        sl_net_close(evaluator->remainder_net);
    sl_model_close(evaluator->model);
}

/* Returns the fetched batch's contribution to `records`, and sets *net to the net for its size. */
static uint64_t select_batch_net(const sl_evaluator *evaluator, sl_net **net)
{
    const sl_model *model = evaluator->model;
    *net = model->net;
    if (!model->feed_count)
        return 1;
    const sl_batch *batch = model->feeds->batch;
    if (batch->count < model->feeds->shape.batch)
        *net = evaluator->remainder_net;
    return batch->packed ? batch->packed->used_slots : (uint64_t)batch->count;
}

sl_status sl_evaluator_start(sl_evaluator *evaluator, sl_error *err)
{
    const sl_model *model = evaluator->model;
    for (size_t i = 0; i < model->feed_count && evaluator->first < evaluator->end; i++) {
        sl_loader *loader = model->feeds[i].loader;
        SL_TRY(sl_loader_get_packer(loader)
                   ? sl_loader_start(loader, 0, evaluator->sequence_end, err)
                   : sl_loader_start(loader, evaluator->first, evaluator->end - evaluator->first, err));
    }
    return SL_OK;
}

sl_status sl_evaluator_step(sl_evaluator *evaluator, uint64_t *done, sl_net **net, sl_error *err)
{
    sl_model *model = evaluator->model;
    uint64_t key = sl_random_hash(model->options.seed, *done);
    SL_TRY(sl_model_fetch_batch(model, err));
    *done += select_batch_net(evaluator, net);
    return sl_model_start_forward(model, *net, key, err);
}

/* Does nothing once this rank's range is complete. */
static sl_status score_batch(sl_evaluator *evaluator, uint64_t *done, sl_error *err)
{
    if (sl_is_interrupted())
        return sl_fail(err, SL_INTERRUPTED, "interrupted");
    if (*done >= evaluator->end)
        return SL_OK;
    sl_net *net;
    uint64_t before = *done;
    SL_TRY(sl_evaluator_step(evaluator, done, &net, err));
    SL_TRY(sl_scores_add(&evaluator->scores, net, (double)(*done - before), err));
    for (size_t i = 0; i < evaluator->scores.count; i++)
        if (evaluator->scores.outputs[i].ap_result)
            SL_TRY(evaluate_detections(evaluator, net, i, err));
    if (evaluator->predictions && evaluator->model->feed_count)
        return sl_predictions_add(evaluator->predictions, net, evaluator->model->feeds->batch, err);
    return SL_OK;
}

/* The ranks' ranges are consecutive, so ties between detections resolve as they do on one rank. */
static sl_status all_gather_detections(sl_detection_evaluator *evaluator, const sl_process_group *group,
                                       sl_error *err)
{
    sl_buffer local = {0}, *gathered = nullptr;
    sl_status status = sl_detection_evaluator_serialize(evaluator, &local, err);
    if (status == SL_OK)
        status = sl_process_group_all_gather(group, sl_buffer_get_bytes(&local), &gathered, err);
    sl_buffer_free(&local);
    sl_detection_evaluator_reset(evaluator);
    for (int rank = 0; status == SL_OK && rank < sl_process_group_get_size(group); rank++)
        status = sl_detection_evaluator_merge(evaluator, sl_buffer_get_bytes(&gathered[rank]), err);
    sl_process_group_free_gathered(group, gathered);
    return status;
}

sl_status sl_evaluator_run(sl_evaluator *evaluator, sl_progress *progress, sl_error *err)
{
    sl_scores_reset(&evaluator->scores);
    for (size_t i = 0; i < evaluator->scores.count; i++)
        sl_detection_evaluator_reset(&evaluator->detection_evaluators[i]);
    if (evaluator->predictions)
        sl_predictions_start(evaluator->predictions);
    SL_TRY(sl_evaluator_start(evaluator, err));
    /* The ranks synchronize after each batch, so that none waits long and all stop together. */
    for (uint64_t done = evaluator->first, global_done = 0; global_done < evaluator->records;) {
        uint64_t before = done;
        sl_status status = score_batch(evaluator, &done, err);
        double count = (double)(done - before);
        SL_TRY(sl_process_group_sync_status(evaluator->group, status, &count, err));
        global_done += (uint64_t)count;
        if (progress)
            sl_progress_add(progress, (uint64_t)count);
    }
    SL_TRY(sl_scores_all_reduce(&evaluator->scores, evaluator->group, err));
    for (size_t i = 0; i < evaluator->scores.count; i++) {
        if (evaluator->scores.outputs[i].ap_result && sl_process_group_get_size(evaluator->group) > 1)
            SL_TRY(all_gather_detections(&evaluator->detection_evaluators[i], evaluator->group, err));
        sl_detection_evaluator_compute_ap(&evaluator->detection_evaluators[i]);
    }
    return SL_OK;
}
