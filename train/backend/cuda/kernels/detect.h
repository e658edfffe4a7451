/* DetectionOutput: box decoding, NMS and top-k. Between the two kernels, out[1] holds sl_sort_key
 * survivors[batch][classes][k->parts], whose indices are label * priors + prior. */
#ifndef SL_CUDA_KERNELS_DETECT_H
#define SL_CUDA_KERNELS_DETECT_H

#include "train/backend/cuda/kernels/top_k.h"

/* Returns the length of the compacted list. */
static inline uint32_t run_class_nms(const sl_detect *settings, sl_head_values image, int label,
                                     const top_k_workspace *r)
{
    uint32_t priors = (uint32_t)settings->heads.priors;
    EACH_IN_BLOCK(prior, priors) {
        float score = image.scores[(size_t)prior * settings->heads.classes + label];
        r->entries[prior] = score > settings->score_threshold ? sl_sort_key_pack(score, prior) : 0;
    }
    uint32_t count = compact_top_k(r, priors, settings->nms.top_k);
    EACH_IN_BLOCK(i, count)
        r->boxes[sl_sort_key_get_index(r->compacted[i])] =
            sl_box_decode(image, sl_sort_key_get_index(r->compacted[i]), label);
    run_nms(r, count, settings->nms);
    return count;
}

/* Blocks stride over k->count (image, class) pairs. */
KERNEL(detect_class)
{
    SHARED reduction_buffers shared;
    const sl_heads *heads = &k->op.detect.heads;
    size_t priors = (size_t)heads->priors;
    top_k_workspace r =
        make_top_k_workspace((char *)k->scratch + BLOCK * priors * SL_BYTES_PER_PRIOR, priors, &shared);
    for (uint32_t pair = BLOCK; pair < k->count; pair += BLOCKS) {
        int label = (int)pair % heads->classes;
        sl_head_values image = sl_heads_get_image(heads, k->in, pair / (uint32_t)heads->classes);
        sl_sort_key *survivors = (sl_sort_key *)k->out[1] + (size_t)pair * k->parts;
        uint32_t count = label == heads->background ? 0 : run_class_nms(&k->op.detect, image, label, &r);
        select_top_k(&shared, r.compacted, count, k->parts);
        count = compact_entries(&shared, r.compacted, count, survivors);
        EACH_IN_BLOCK(i, k->parts)
            survivors[i] = i < count ? survivors[i] - label * priors : 0; /* Indices are stored inverted. */
    }
}

/* The entries are sorted by label, so an entry's row follows from its neighbors with the same label. */
static inline uint32_t get_output_row(const sl_sort_key *entries, uint32_t count, uint32_t index,
                                      uint32_t priors)
{
    uint32_t label = (uint32_t)sl_sort_key_get_index(entries[index]) / priors, row = index;
    while (row && (uint32_t)sl_sort_key_get_index(entries[row - 1]) / priors == label)
        row--;
    for (uint32_t i = row; i < count && (uint32_t)sl_sort_key_get_index(entries[i]) / priors == label; i++)
        row += entries[i] > entries[index];
    return row;
}

/* One block per image. The scratch space has an entry for each row of the result. */
KERNEL(detect_image)
{
    SHARED reduction_buffers shared;
    const sl_heads *heads = &k->op.detect.heads;
    sl_head_values image = sl_heads_get_image(heads, k->in, BLOCK);
    uint32_t keep_top_k = (uint32_t)k->op.detect.keep_top_k, priors = (uint32_t)heads->priors;
    uint32_t count = (uint32_t)heads->classes * k->parts;
    sl_sort_key *survivors = (sl_sort_key *)k->out[1] + (size_t)BLOCK * count;
    sl_sort_key *best = (sl_sort_key *)k->scratch + (size_t)BLOCK * keep_top_k;
    select_top_k(&shared, survivors, count, keep_top_k);
    count = compact_entries(&shared, survivors, count, best);
    EACH_IN_BLOCK(i, keep_top_k) {
        uint32_t index = i < count ? get_output_row(best, count, i, priors) : i;
        float *row = k->out[0] + ((size_t)BLOCK * keep_top_k + index) * SL_DETECTION_VALUES;
        for (int value = 0; value < SL_DETECTION_VALUES; value++)
            row[value] = value == SL_DETECTION_IMAGE ? (float)BLOCK : -1;
        if (i < count)
            sl_write_detection(image, sl_sort_key_get_index(best[i]), row);
    }
}

#endif
