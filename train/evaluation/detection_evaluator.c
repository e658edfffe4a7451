#include "train/evaluation/detection_evaluator.h"

#include <stdlib.h>
#include <string.h>

#include "train/ir/box_math.h"

enum { COCO_IOU_THRESHOLDS = 10, COCO_MAX_DETECTIONS = 100 };

sl_detection_eval_config sl_detection_eval_get_config(const Caffe__LayerParameter *layer,
                                                      sl_ap_protocol protocol)
{
    static const Caffe__DetectionEvaluateParameter defaults = CAFFE__DETECTION_EVALUATE_PARAMETER__INIT;
    const Caffe__DetectionOutputParameter *output = layer->detection_output_param;
    const Caffe__DetectionEvaluateParameter *param =
        layer->detection_evaluate_param ? layer->detection_evaluate_param : &defaults;
    if (output)
        return (sl_detection_eval_config){protocol, (int)output->num_classes, output->background_label_id,
                                          param->overlap_threshold, false};
    return (sl_detection_eval_config){protocol, (int)SL_MIN(param->num_classes, 1 << 24),
                                      (int)param->background_label_id, param->overlap_threshold,
                                      param->evaluate_difficult_gt};
}

sl_status sl_detection_evaluator_init(sl_detection_evaluator *evaluator, sl_store *store,
                                      sl_detection_eval_config config, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(store);
    *evaluator =
        (sl_detection_evaluator){.store = store, .config = config, .result.protocol = config.protocol};
    sl_ap_result *result = &evaluator->result;
    result->classes = sl_arena_alloc(&evaluator->arena, (size_t)config.classes, sizeof *result->classes);
    if (!result->classes)
        return sl_fail_memory(err);
    for (int label = 0; label < config.classes; label++) {
        const char *name = (size_t)label < summary->class_count
                               ? summary->class_names[label]
                               : sl_arena_printf(&evaluator->arena, "%d", label);
        if (!name)
            return sl_fail_memory(err);
        if (label != config.background)
            result->classes[result->class_count++] = (sl_class_ap){.label = label, .name = name};
    }
    return SL_OK;
}

void sl_detection_evaluator_free(sl_detection_evaluator *evaluator)
{
    free(evaluator->detections);
    free(evaluator->matched);
    free(evaluator->ranks);
    sl_source_record_free(&evaluator->ground_truth);
    sl_arena_free(&evaluator->arena);
}

void sl_detection_evaluator_reset(sl_detection_evaluator *evaluator)
{
    evaluator->count = evaluator->first_unmatched = 0;
    for (size_t i = 0; i < evaluator->result.class_count; i++)
        evaluator->result.classes[i].ground_truth_count = 0;
}

static sl_class_ap *get_class_ap(const sl_detection_evaluator *evaluator, int32_t label)
{
    const sl_detection_eval_config *config = &evaluator->config;
    if (label < 0 || label >= config->classes || label == config->background)
        return nullptr;
    return &evaluator->result.classes[label - (config->background >= 0 && label > config->background)];
}

sl_status sl_detection_evaluator_add(sl_detection_evaluator *evaluator, sl_detection detection, sl_error *err)
{
    if (!get_class_ap(evaluator, detection.label))
        return SL_OK;
    if (evaluator->count == UINT32_MAX)
        return sl_fail(err, SL_INVALID, "there are over 2^32 detections; lower keep_top_k");
    SL_TRY(SL_RESERVE(evaluator->detections, evaluator->capacity, evaluator->count + 1, err));
    SL_TRY(SL_RESERVE(evaluator->ranks, evaluator->rank_capacity, evaluator->count + 1, err));
    detection.order = (uint32_t)evaluator->count;
    evaluator->detections[evaluator->count++] = detection;
    return SL_OK;
}

static int compare_by_label_then_score(const void *left, const void *right)
{
    const sl_detection *a = left, *b = right;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* VOC box coordinates are inclusive at both ends. */
static float compute_voc_iou(sl_rect a, sl_rect b)
{
    sl_rect intersection = sl_rect_intersect(a, b);
    if (intersection.x1 > intersection.x2 || intersection.y1 > intersection.y2)
        return 0;
    return sl_rect_compute_iou((sl_rect){a.x1, a.y1, a.x2 + 1, a.y2 + 1},
                               (sl_rect){b.x1, b.y1, b.x2 + 1, b.y2 + 1});
}

/* Only the ground-truth box with the highest IoU is considered, even if it is already matched. */
static void match_voc(sl_detection_evaluator *evaluator, sl_detection *detection)
{
    const sl_record *ground_truth = &evaluator->ground_truth.view;
    float best_iou = 0;
    size_t best_index = 0;
    for (size_t i = 0; i < ground_truth->box_count; i++) {
        float iou = ground_truth->boxes[i].label == detection->label
                        ? compute_voc_iou(detection->box, sl_rect_from_box(&ground_truth->boxes[i]))
                        : 0;
        best_index = iou > best_iou ? i : best_index;
        best_iou = fmaxf(best_iou, iou);
    }
    if (best_iou == 0 || best_iou < evaluator->config.iou_threshold)
        return;
    detection->ignored = ground_truth->boxes[best_index].difficult && !evaluator->config.evaluate_difficult;
    detection->true_positive = !detection->ignored && !evaluator->matched[best_index];
    evaluator->matched[best_index] = 1;
}

/* Matches the unmatched ground-truth box with the highest IoU. Failing that, a detection that a crowd box
 * covers is ignored. */
static void match_coco(sl_detection_evaluator *evaluator, sl_detection *detection, int level)
{
    const sl_record *ground_truth = &evaluator->ground_truth.view;
    /* Stored boxes are rounded; the tolerance keeps an IoU that is exactly at the threshold. */
    const float min_iou = 0.5f + 0.05f * (float)level - 2e-6f;
    float best_iou = min_iou;
    size_t match_index = ground_truth->box_count;
    bool in_crowd = false;
    for (size_t i = 0; i < ground_truth->box_count; i++) {
        sl_rect object = sl_rect_from_box(&ground_truth->boxes[i]);
        if (ground_truth->boxes[i].label != detection->label)
            continue;
        if (ground_truth->boxes[i].difficult) {
            in_crowd |= sl_rect_compute_coverage(detection->box, object) >= min_iou;
        } else if (!(evaluator->matched[i] >> level & 1) &&
                   sl_rect_compute_iou(detection->box, object) >= best_iou) {
            best_iou = sl_rect_compute_iou(detection->box, object);
            match_index = i;
        }
    }
    if (match_index < ground_truth->box_count) {
        evaluator->matched[match_index] |= 1 << level;
        detection->true_positive |= 1 << level;
    } else if (in_crowd) {
        detection->ignored |= 1 << level;
    }
}

static sl_rect scale_to_pixels(sl_rect box, int height, int width)
{
    box = sl_rect_intersect(box, (sl_rect){0, 0, 1, 1});
    return (sl_rect){fminf(box.x1, 1) * (float)width, fminf(box.y1, 1) * (float)height,
                     fmaxf(box.x2, 0) * (float)width, fmaxf(box.y2, 0) * (float)height};
}

static sl_status read_ground_truth(sl_detection_evaluator *evaluator, uint64_t record, int height, int width,
                                   sl_error *err)
{
    sl_record *ground_truth = &evaluator->ground_truth.view;
    SL_TRY(sl_source_read(evaluator->store, record, &evaluator->ground_truth, err));
    SL_TRY(SL_RESERVE(evaluator->matched, evaluator->matched_capacity, ground_truth->box_count, err));
    for (size_t i = 0; i < ground_truth->box_count; i++) {
        sl_record_box *box = &ground_truth->boxes[i];
        sl_class_ap *class_ap = get_class_ap(evaluator, box->label);
        if (!class_ap)
            return sl_source_prefix_error(
                evaluator->store, record,
                sl_fail(err, SL_INVALID,
                        "it has a box with label %d, but the net has %d classes and keeps %d for the "
                        "background; test on data labelled as its training data was",
                        box->label, evaluator->config.classes, evaluator->config.background),
                err);
        class_ap->ground_truth_count += !box->difficult || (evaluator->config.evaluate_difficult &&
                                                            evaluator->config.protocol != SL_COCO);
        sl_rect pixels = scale_to_pixels(sl_rect_from_box(box), height, width);
        *box = (sl_record_box){box->label, pixels.x1, pixels.y1, pixels.x2, pixels.y2, box->difficult, 0};
        evaluator->matched[i] = 0;
    }
    return SL_OK;
}

sl_status sl_detection_evaluator_end_record(sl_detection_evaluator *evaluator, uint64_t record, int height,
                                            int width, sl_error *err)
{
    SL_TRY(read_ground_truth(evaluator, record, height, width, err));
    size_t count = evaluator->count - evaluator->first_unmatched;
    if (!count)
        return SL_OK;
    sl_detection *detections = evaluator->detections + evaluator->first_unmatched;
    evaluator->first_unmatched = evaluator->count;
    qsort(detections, count, sizeof *detections, compare_by_label_then_score);
    for (size_t i = 0; i < count; i++) {
        detections[i].record = record;
        if (evaluator->config.protocol != SL_COCO)
            match_voc(evaluator, &detections[i]);
        else if (i >= COCO_MAX_DETECTIONS && detections[i - COCO_MAX_DETECTIONS].label == detections[i].label)
            detections[i].ignored = UINT16_MAX;
        else
            for (int level = 0; level < COCO_IOU_THRESHOLDS; level++)
                match_coco(evaluator, &detections[i], level);
    }
    return SL_OK;
}

sl_rect sl_detection_get_pixel_box(const sl_frame *frame, const float *row)
{
    return scale_to_pixels(sl_frame_to_source(frame, sl_rect_load(row + SL_DETECTION_CORNERS)), frame->height,
                           frame->width);
}

sl_status sl_detection_evaluator_add_rows(sl_detection_evaluator *evaluator, uint64_t record,
                                          const sl_frame *frame, const float *rows, size_t count,
                                          sl_error *err)
{
    for (const float *row = rows; row < rows + count * SL_DETECTION_VALUES && row[SL_DETECTION_LABEL] >= 0;
         row += SL_DETECTION_VALUES)
        SL_TRY(sl_detection_evaluator_add(evaluator,
                                          (sl_detection){.label = (int32_t)row[SL_DETECTION_LABEL],
                                                         .score = row[SL_DETECTION_SCORE],
                                                         .box = sl_detection_get_pixel_box(frame, row)},
                                          err));
    return sl_detection_evaluator_end_record(evaluator, record, frame->height, frame->width, err);
}

sl_status sl_detection_evaluator_serialize(const sl_detection_evaluator *evaluator, sl_buffer *state,
                                           sl_error *err)
{
    for (size_t i = 0; i < evaluator->result.class_count; i++)
        SL_TRY(
            sl_buffer_append(state, &evaluator->result.classes[i].ground_truth_count, sizeof(size_t), err));
    return evaluator->count
               ? sl_buffer_append(state, evaluator->detections, evaluator->count * sizeof(sl_detection), err)
               : SL_OK;
}

/* Only detections within one record are out of insertion order, and those are already sorted. */
sl_status sl_detection_evaluator_merge(sl_detection_evaluator *evaluator, sl_bytes state, sl_error *err)
{
    size_t offset = 0, ground_truth_count;
    for (size_t i = 0; i < evaluator->result.class_count; i++, offset += sizeof ground_truth_count) {
        memcpy(&ground_truth_count, state.data + offset, sizeof ground_truth_count);
        evaluator->result.classes[i].ground_truth_count += ground_truth_count;
    }
    for (sl_detection detection; offset < state.size; offset += sizeof detection) {
        memcpy(&detection, state.data + offset, sizeof detection);
        SL_TRY(sl_detection_evaluator_add(evaluator, detection, err));
    }
    evaluator->first_unmatched = evaluator->count;
    return SL_OK;
}

static double compute_class_ap(const sl_detection_evaluator *evaluator, size_t first, size_t end,
                               size_t ground_truth_count, int level)
{
    size_t true_positives = 0;
    uint32_t rank = 0;
    for (size_t i = first; i < end; i++) {
        rank += !(evaluator->detections[i].ignored >> level & 1);
        if (evaluator->detections[i].true_positive >> level & 1)
            evaluator->ranks[true_positives++] = rank;
    }
    return sl_ap_compute(evaluator->config.protocol, evaluator->ranks, true_positives, ground_truth_count);
}

/* Recall is undefined for a class without ground truth, so the mAP excludes it. */
void sl_detection_evaluator_compute_ap(sl_detection_evaluator *evaluator)
{
    sl_ap_result *result = &evaluator->result;
    int levels = result->protocol == SL_COCO ? COCO_IOU_THRESHOLDS : 1;
    if (evaluator->count)
        qsort(evaluator->detections, evaluator->count, sizeof *evaluator->detections,
              compare_by_label_then_score);
    double sums[COCO_IOU_THRESHOLDS] = {0}, total = 0, class_count = 0;
    for (size_t i = 0, first = 0, end = 0; i < result->class_count; i++, first = end) {
        sl_class_ap *row = &result->classes[i];
        while (end < evaluator->count && evaluator->detections[end].label == row->label)
            end++;
        row->ap = 0;
        for (int level = 0; level < levels; level++) {
            double ap = compute_class_ap(evaluator, first, end, row->ground_truth_count, level);
            sums[level] += ap;
            row->ap += ap / levels;
        }
        total += row->ap;
        class_count += row->ground_truth_count > 0;
    }
    class_count = fmax(class_count, 1);
    result->mean = total / class_count;
    result->ap50 = sums[0] / class_count;
    result->ap75 = sums[5] / class_count;
}
