/* Block-wide top-k and NMS over sl_sort_key entries, without sorting. A dropped entry becomes 0. */
#ifndef SL_BACKEND_CUDA_KERNELS_TOP_K_H
#define SL_BACKEND_CUDA_KERNELS_TOP_K_H

#include "train/backend/cuda/kernels/reduce.h"
#include "train/ir/box_math.h"

/* Must be SHARED. */
typedef struct reduction_buffers {
    uint64_t maxima[SL_BLOCK];
    uint32_t counts[SL_BLOCK];
} reduction_buffers;

/* A block's scratch space. Each array has capacity for all priors. */
typedef struct top_k_workspace {
    reduction_buffers *shared;
    sl_rect *boxes; /* Indexed by prior. */
    sl_sort_key *entries, *compacted;
    float *max_ious; /* Each compacted entry's maximum IoU with the kept boxes. */
    char *extra;     /* 12 bytes for each prior. */
} top_k_workspace;

static inline top_k_workspace make_top_k_workspace(char *scratch, size_t priors, reduction_buffers *shared)
{
    sl_sort_key *entries = (sl_sort_key *)(scratch + priors * sizeof(sl_rect));
    float *max_ious = (float *)(entries + 2 * priors);
    top_k_workspace r = {shared,           (sl_rect *)scratch, entries,
                         entries + priors, max_ious,           (char *)(max_ious + priors)};
    return r;
}

/* Overwrites the counts. */
static inline uint32_t reduce_block_count(reduction_buffers *shared)
{
    EACH_THREAD(t)
        for (uint32_t i = t + BLOCK_SQRT; t < BLOCK_SQRT && i < SL_BLOCK; i += BLOCK_SQRT)
            shared->counts[t] += shared->counts[i];
    uint32_t total = 0;
    for (int i = 0; i < BLOCK_SQRT; i++)
        total += shared->counts[i];
    return total;
}

static inline uint32_t count_at_least(reduction_buffers *shared, const sl_sort_key *entries, uint32_t count,
                                      sl_sort_key min_key)
{
    EACH_THREAD(t) {
        uint32_t partial = 0;
        for (uint32_t i = t; i < count; i += SL_BLOCK)
            partial += entries[i] >= min_key;
        shared->counts[t] = partial;
    }
    return reduce_block_count(shared);
}

/* Radix select: finds the lowest key to keep one bit at a time, from the most significant. */
static inline void select_top_k(reduction_buffers *shared, sl_sort_key *entries, uint32_t count,
                                uint32_t top_k)
{
    uint32_t kept = count_at_least(shared, entries, count, 1);
    sl_sort_key min_key = 0;
    for (int bit = 63; top_k && kept > top_k && bit >= 0; bit--) {
        uint32_t above = count_at_least(shared, entries, count, min_key | (sl_sort_key)1 << bit);
        if (above >= top_k) {
            min_key |= (sl_sort_key)1 << bit;
            kept = above;
        }
    }
    EACH_IN_BLOCK(i, count)
        if (!top_k || entries[i] < min_key)
            entries[i] = 0;
}

/* Within EACH_THREAD: thread t's contiguous chunk of [0, count). */
#define EACH_IN_CHUNK(i, t, count)                                                                           \
    for (uint32_t i = (t) * SL_DIV_UP(count, SL_BLOCK);                                                      \
         (i) < SL_MIN(((t) + 1) * SL_DIV_UP(count, SL_BLOCK), count); (i)++)

static inline uint32_t compute_prefix_count(const reduction_buffers *shared, uint32_t t)
{
    uint32_t before = 0;
    for (uint32_t i = 0; i < t; i++)
        before += shared->counts[i];
    return before;
}

/* Stream compaction: copies the nonzero entries in order, and returns their count. */
static inline uint32_t compact_entries(reduction_buffers *shared, const sl_sort_key *entries, uint32_t count,
                                       sl_sort_key *compacted)
{
    EACH_THREAD(t) {
        shared->counts[t] = 0;
        EACH_IN_CHUNK(i, t, count)
            shared->counts[t] += entries[i] != 0;
    }
    EACH_THREAD(t) {
        uint32_t to = shared->counts[t] ? compute_prefix_count(shared, t) : 0;
        EACH_IN_CHUNK(i, t, count)
            if (entries[i])
                compacted[to++] = entries[i];
    }
    return reduce_block_count(shared);
}

/* Compacts the best `top_k` entries. */
static inline uint32_t compact_top_k(const top_k_workspace *r, uint32_t count, int top_k)
{
    if (top_k >= 0)
        select_top_k(r->shared, r->entries, count, (uint32_t)top_k);
    return compact_entries(r->shared, r->entries, count, r->compacted);
}

/* NMS over the compacted entries. Each round keeps the best of those that remain. */
static inline void run_nms(const top_k_workspace *r, uint32_t count, sl_nms_params nms)
{
    EACH_IN_BLOCK(i, count)
        r->max_ious[i] = 0;
    for (sl_sort_key last_kept = 0;;) {
        EACH_THREAD(t) {
            sl_sort_key best = 0;
            for (uint32_t i = t; i < count; i += SL_BLOCK) {
                sl_sort_key entry = r->compacted[i];
                if (last_kept && entry && entry < last_kept) {
                    float iou = sl_rect_compute_iou(r->boxes[sl_sort_key_get_index(entry)],
                                                    r->boxes[sl_sort_key_get_index(last_kept)]);
                    r->max_ious[i] = iou <= r->max_ious[i] ? r->max_ious[i] : iou;
                    if (!(r->max_ious[i] <= nms.threshold))
                        r->compacted[i] = entry = 0;
                }
                if (!last_kept || entry < last_kept)
                    best = SL_MAX(best, entry);
            }
            r->shared->maxima[t] = best;
        }
        last_kept = reduce_block_max(r->shared->maxima);
        if (!last_kept)
            return;
        if (nms.threshold > 0.5f)
            nms.threshold *= nms.eta;
    }
}

#endif
