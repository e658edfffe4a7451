/* SSD prior matching and hard negative mining. A block handles one round of one image. */
#ifndef SL_CUDA_KERNELS_MATCH_H
#define SL_CUDA_KERNELS_MATCH_H

#include "train/backend/cuda/kernels/top_k.h"
#include "train/ir/match_rules.h"

typedef struct ground_truth {
    sl_sort_key best; /* Its best prior, or 0 once it is matched or has no candidate. */
    int32_t row;
} ground_truth;

typedef struct block_matching {
    const sl_multibox *settings;
    sl_head_values image;
    const float *rows;
    uint32_t priors, truth_count;
    int32_t *match_indices;
    top_k_workspace workspace;
    ground_truth *truths;
    float *best_ious;   /* Each prior's IoU with its best ground-truth box... */
    int32_t *best_rows; /* ...whose row this is, or -1. */
} block_matching;

static inline sl_rect get_truth_box(const block_matching *m, int32_t row)
{
    return sl_rect_load(m->rows + (size_t)row * SL_BOX_VALUES + SL_BOX_CORNERS);
}

static inline uint32_t list_ground_truths(const block_matching *m, uint32_t image, int label)
{
    reduction_buffers *shared = m->workspace.shared;
    uint32_t rows = (uint32_t)m->settings->box_rows;
    EACH_THREAD(t) {
        shared->counts[t] = 0;
        EACH_IN_CHUNK(row, t, rows)
            shared->counts[t] +=
                sl_match_is_ground_truth(m->settings, m->rows + (size_t)row * SL_BOX_VALUES, image, label);
    }
    EACH_THREAD(t) {
        uint32_t to = shared->counts[t] ? compute_prefix_count(shared, t) : 0;
        EACH_IN_CHUNK(row, t, rows)
            if (sl_match_is_ground_truth(m->settings, m->rows + (size_t)row * SL_BOX_VALUES, image, label))
                m->truths[to++].row = (int32_t)row;
    }
    return reduce_block_count(shared);
}

static inline void initialize_matches(const block_matching *m, int round)
{
    EACH_IN_BLOCK(prior, m->priors) {
        sl_rect box = sl_box_get_candidate(m->image, prior, m->settings->matches_predictions, round);
        int32_t match_index = sl_match_get_initial_index(m->settings, box), best_row = -1;
        float max_iou = 0;
        for (uint32_t i = 0; i < m->truth_count && match_index == SL_MATCH_NEGATIVE; i++) {
            float iou = sl_rect_compute_iou(box, get_truth_box(m, m->truths[i].row));
            if (iou > SL_MIN_MATCH_IOU && iou > max_iou) {
                max_iou = iou;
                best_row = m->truths[i].row;
            }
        }
        m->workspace.boxes[prior] = box;
        m->match_indices[prior] = match_index;
        m->best_ious[prior] = max_iou;
        m->best_rows[prior] = best_row;
    }
}

/* Searches the unmatched priors. */
static inline void find_best_prior(const block_matching *m, ground_truth *truth)
{
    sl_rect box = get_truth_box(m, truth->row);
    EACH_THREAD(t) {
        sl_sort_key best = 0;
        for (uint32_t prior = t; prior < m->priors; prior += SL_BLOCK) {
            float iou = sl_rect_compute_iou(m->workspace.boxes[prior], box);
            if (iou > SL_MIN_MATCH_IOU && m->match_indices[prior] == SL_MATCH_NEGATIVE)
                best = SL_MAX(best, sl_sort_key_pack(iou, prior));
        }
        m->workspace.shared->maxima[t] = best;
    }
    sl_sort_key best = reduce_block_max(m->workspace.shared->maxima);
    EACH_IN_BLOCK(i, 1)
        truth->best = best;
}

/* The first ground-truth box with the highest key, or NULL. */
static inline ground_truth *find_best_pair(const block_matching *m)
{
    uint64_t *maxima = m->workspace.shared->maxima;
    EACH_THREAD(t) {
        maxima[t] = 0;
        for (uint32_t i = t; i < m->truth_count; i += SL_BLOCK)
            maxima[t] = SL_MAX(maxima[t], m->truths[i].best);
    }
    sl_sort_key best_key = reduce_block_max(maxima);
    if (!best_key)
        return nullptr;
    EACH_THREAD(t) {
        maxima[t] = 0;
        for (uint32_t i = t; i < m->truth_count && !maxima[t]; i += SL_BLOCK)
            maxima[t] = m->truths[i].best == best_key ? m->truth_count - i : 0;
    }
    return m->truths + (m->truth_count - reduce_block_max(maxima));
}

static inline void match_priors(const block_matching *m)
{
    for (uint32_t i = 0; i < m->truth_count; i++)
        find_best_prior(m, &m->truths[i]);
    for (ground_truth *truth = find_best_pair(m); truth; truth = find_best_pair(m)) {
        size_t prior = sl_sort_key_get_index(truth->best);
        if (m->match_indices[prior] != SL_MATCH_NEGATIVE) {
            find_best_prior(m, truth);
            continue;
        }
        EACH_IN_BLOCK(i, 1) {
            m->match_indices[prior] = truth->row;
            truth->best = 0;
        }
    }
    EACH_IN_BLOCK(prior, m->settings->bipartite_only ? 0 : m->priors)
        if (m->match_indices[prior] == SL_MATCH_NEGATIVE && m->best_rows[prior] >= 0 &&
            m->best_ious[prior] >= m->settings->match_iou)
            m->match_indices[prior] = m->best_rows[prior];
}

/* Ranks the mining candidates, and saves their match indices in `best_rows`. Returns the number of
 * positives. */
static inline uint32_t rank_mining_candidates(const block_matching *m)
{
    bool mines_positives = m->settings->mining == SL_MINE_EXAMPLES;
    EACH_THREAD(t) {
        m->workspace.shared->counts[t] = 0;
        for (uint32_t prior = t; prior < m->priors; prior += SL_BLOCK) {
            int32_t match_index = m->match_indices[prior];
            bool is_candidate =
                m->truth_count && sl_match_is_mining_candidate(m->settings, match_index, m->best_ious[prior]);
            m->workspace.shared->counts[t] += match_index >= 0;
            m->workspace.entries[prior] =
                is_candidate ? sl_sort_key_pack(sl_match_compute_mining_loss(m->settings, m->image, m->rows,
                                                                             prior, match_index),
                                                prior)
                             : 0;
            m->best_rows[prior] = match_index;
            if (mines_positives || match_index < 0)
                m->match_indices[prior] = SL_MATCH_IGNORED;
        }
    }
    return reduce_block_count(m->workspace.shared);
}

/* Returns the length of the compacted list. */
static inline uint32_t run_mining_nms(const block_matching *m)
{
    uint32_t count = compact_top_k(&m->workspace, m->priors, m->settings->mining_nms.top_k);
    EACH_IN_BLOCK(i, count) {
        size_t prior = sl_sort_key_get_index(m->workspace.compacted[i]);
        m->workspace.boxes[prior] = sl_box_get_candidate(m->image, prior, !m->settings->nms_uses_priors, 0);
        if (!(sl_rect_compute_area(m->workspace.boxes[prior]) >= SL_MIN_NMS_AREA))
            m->workspace.compacted[i] = 0;
    }
    run_nms(&m->workspace, count, m->settings->mining_nms);
    return count;
}

static inline void mine_hard_examples(const block_matching *m)
{
    uint32_t positives = rank_mining_candidates(m);
    bool uses_nms = m->settings->mining_nms.threshold > 0;
    uint32_t count = uses_nms ? run_mining_nms(m) : m->priors;
    sl_sort_key *entries = uses_nms ? m->workspace.compacted : m->workspace.entries;
    select_top_k(m->workspace.shared, entries, count,
                 (uint32_t)sl_match_count_mined(m->settings, positives, count));
    EACH_IN_BLOCK(i, count)
        if (entries[i])
            m->match_indices[sl_sort_key_get_index(entries[i])] =
                m->best_rows[sl_sort_key_get_index(entries[i])];
}

KERNEL(match)
{
    SHARED reduction_buffers shared;
    const sl_multibox *settings = &k->op.multibox;
    uint32_t rounds = (uint32_t)sl_match_count_rounds(settings), image = BLOCK / rounds;
    size_t priors = (size_t)settings->heads.priors, prior_bytes = priors * SL_BYTES_PER_PRIOR;
    char *scratch =
        (char *)k->scratch + BLOCK * (prior_bytes + (size_t)settings->box_rows * SL_BYTES_PER_ROW);
    int round = (int)(BLOCK % rounds);

    block_matching m;
    m.settings = settings;
    m.image = sl_heads_get_image(&settings->heads, k->in, image);
    m.rows = k->in[3];
    m.priors = (uint32_t)priors;
    m.match_indices = (int32_t *)k->out[0] + BLOCK * priors;
    m.workspace = make_top_k_workspace(scratch, priors, &shared);
    m.truths = (ground_truth *)(scratch + prior_bytes);
    m.best_ious = (float *)m.workspace.extra;
    m.best_rows = (int32_t *)(m.best_ious + priors);
    m.truth_count = list_ground_truths(&m, image, rounds > 1 ? round : -1);
    initialize_matches(&m, round);
    match_priors(&m);
    if (settings->mining != SL_MINE_NONE)
        mine_hard_examples(&m);
    else
        EACH_IN_BLOCK(prior, m.priors)
            m.match_indices[prior] = SL_MAX(m.match_indices[prior], (int32_t)SL_MATCH_NEGATIVE);
}

#endif
