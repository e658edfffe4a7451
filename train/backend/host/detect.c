/* DetectionOutput: box decoding, NMS and top-k for each image. */
#include <stdlib.h>

#include "train/backend/host/host.h"
#include "train/backend/host/top_k.h"

/* A worker holds the boxes of all priors, and sort keys: the best so far, then one class's candidates. */
static size_t get_worker_scratch_size(const sl_detect *settings)
{
    size_t priors = settings->heads.priors;
    return SL_ROUND_UP(priors * sizeof(sl_rect) + (priors + settings->keep_top_k) * sizeof(sl_sort_key), 64);
}

/* Key indices are label * priors + prior. Returns the number of entries that survive NMS. */
static size_t run_class_nms(const sl_detect *settings, sl_head_values image, int label, sl_rect *boxes,
                            sl_sort_key *entries)
{
    const sl_heads *heads = &settings->heads;
    size_t count = 0, priors = heads->priors;
    for (size_t prior = 0; prior < priors; prior++)
        if (image.scores[prior * heads->classes + label] > settings->score_threshold)
            entries[count++] = sl_sort_key_pack(image.scores[prior * heads->classes + label], prior);
    int top_k = settings->nms.top_k;
    count = sl_select_top_k(entries, count, top_k < 0 ? count : (size_t)top_k);
    for (size_t i = 0; i < count; i++)
        boxes[sl_sort_key_get_index(entries[i])] =
            sl_box_decode(image, sl_sort_key_get_index(entries[i]), label);
    count = sl_run_nms(entries, count, boxes, settings->nms);
    for (size_t i = 0; i < count; i++)
        entries[i] -= label * priors; /* Indices are stored inverted. */
    return count;
}

static int compare_by_label_then_rank(const void *left, const void *right)
{
    const float *a = left, *b = right;
    if (a[SL_DETECTION_LABEL] != b[SL_DETECTION_LABEL])
        return a[SL_DETECTION_LABEL] < b[SL_DETECTION_LABEL] ? -1 : 1;
    return a[SL_DETECTION_IMAGE] < b[SL_DETECTION_IMAGE] ? -1 : 1;
}

static void detect_in_image(void *context, size_t index, int worker)
{
    const sl_call *call = context;
    const sl_detect *settings = &call->op->detect;
    const sl_heads *heads = &settings->heads;
    sl_head_values image = sl_heads_get_image(heads, call->in, index);
    sl_rect *boxes = (sl_rect *)((char *)call->scratch + worker * get_worker_scratch_size(settings));
    sl_sort_key *best = (sl_sort_key *)(boxes + heads->priors);
    size_t count = 0, keep_top_k = settings->keep_top_k;
    for (int label = 0; label < heads->classes; label++)
        if (label != heads->background)
            count = sl_select_top_k(best, count + run_class_nms(settings, image, label, boxes, best + count),
                                    keep_top_k);

    float (*rows)[SL_DETECTION_VALUES] = (void *)(call->out[0] + index * keep_top_k * SL_DETECTION_VALUES);
    for (size_t i = 0; i < count; i++) {
        rows[i][SL_DETECTION_IMAGE] = (float)i; /* Holds the rank until the rows are sorted. */
        sl_write_detection(image, sl_sort_key_get_index(best[i]), rows[i]);
    }
    qsort(rows, count, sizeof *rows, compare_by_label_then_rank);
    for (size_t i = 0; i < keep_top_k; i++) {
        rows[i][SL_DETECTION_IMAGE] = (float)index;
        for (int value = SL_DETECTION_LABEL; i >= count && value < SL_DETECTION_VALUES; value++)
            rows[i][value] = -1;
    }
}

static size_t get_detect_scratch_size(const sl_op *op, const sl_device *device)
{
    return device->threads * get_worker_scratch_size(&op->detect);
}

static void run_detect(const sl_call *call)
{
    sl_host_for_each(call, call->op->detect.heads.batch, detect_in_image, (void *)call);
}

const sl_kernel sl_host_detect = {.name = "host", .scratch = get_detect_scratch_size, .run = run_detect};
