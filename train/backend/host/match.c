/* SSD prior matching and hard negative mining. */
#include "train/backend/host/host.h"
#include "train/backend/host/top_k.h"
#include "train/ir/match_rules.h"

typedef struct best_match {
    float iou;
    int32_t index; /* A ground-truth box's best prior, or a prior's best ground-truth row; -1 if none. */
} best_match;

typedef struct ground_truth {
    int32_t row;
    best_match best;
} ground_truth;

/* One image, and its worker's scratch space. */
typedef struct matching {
    const sl_multibox *settings;
    sl_head_values image;
    const float *rows;
    size_t priors, truth_count;
    int32_t *match_indices;
    sl_sort_key *ranked;
    sl_rect *candidates;
    best_match *prior_matches;
    ground_truth *truths;
} matching;

static size_t get_worker_scratch_size(const sl_multibox *settings)
{
    size_t per_prior = sizeof(sl_sort_key) + sizeof(sl_rect) + sizeof(best_match);
    return SL_ROUND_UP(settings->heads.priors * per_prior + settings->box_rows * sizeof(ground_truth), 64);
}

static const float *get_truth_row(const matching *m, int32_t row)
{
    return m->rows + (size_t)row * SL_BOX_VALUES;
}

static void list_ground_truths(matching *m, size_t image, int label)
{
    m->truth_count = 0;
    for (int32_t row = 0; row < m->settings->box_rows; row++)
        if (sl_match_is_ground_truth(m->settings, get_truth_row(m, row), image, label))
            m->truths[m->truth_count++] = (ground_truth){.row = row};
}

static void list_candidates(const matching *m, bool predicted, int label)
{
    for (size_t prior = 0; prior < m->priors; prior++)
        m->candidates[prior] = sl_box_get_candidate(m->image, prior, predicted, label);
}

/* Searches the unmatched priors, and also updates the best ground-truth box of each. */
static void find_best_prior(const matching *m, ground_truth *truth)
{
    sl_rect box = sl_rect_load(get_truth_row(m, truth->row) + SL_BOX_CORNERS);
    truth->best = (best_match){SL_MIN_MATCH_IOU, -1};
    for (size_t prior = 0; prior < m->priors; prior++) {
        float iou = sl_rect_compute_iou(m->candidates[prior], box);
        if (iou <= SL_MIN_MATCH_IOU || m->match_indices[prior] != SL_MATCH_NEGATIVE)
            continue;
        if (iou > truth->best.iou)
            truth->best = (best_match){iou, (int32_t)prior};
        if (iou > m->prior_matches[prior].iou)
            m->prior_matches[prior] = (best_match){iou, truth->row};
    }
}

static ground_truth *find_best_pair(const matching *m)
{
    ground_truth *best = nullptr;
    for (ground_truth *next = m->truths; next < m->truths + m->truth_count; next++)
        if (next->best.index >= 0 && (!best || sl_sort_key_pack(next->best.iou, next->best.index) >
                                                   sl_sort_key_pack(best->best.iou, best->best.index)))
            best = next;
    return best;
}

/* Marks unmatched priors SL_MATCH_NEGATIVE, and excluded ones SL_MATCH_IGNORED. */
static void match_priors(const matching *m)
{
    for (size_t prior = 0; prior < m->priors; prior++) {
        m->match_indices[prior] = sl_match_get_initial_index(m->settings, m->candidates[prior]);
        m->prior_matches[prior] = (best_match){0, -1};
    }
    for (size_t i = 0; i < m->truth_count; i++)
        find_best_prior(m, &m->truths[i]);
    for (ground_truth *truth; (truth = find_best_pair(m));) {
        if (m->match_indices[truth->best.index] == SL_MATCH_NEGATIVE) {
            m->match_indices[truth->best.index] = truth->row;
            truth->best.index = -1;
        } else {
            find_best_prior(m, truth);
        }
    }
    for (size_t prior = 0; prior < m->priors && !m->settings->bipartite_only; prior++)
        if (m->match_indices[prior] == SL_MATCH_NEGATIVE && m->prior_matches[prior].index >= 0 &&
            m->prior_matches[prior].iou >= m->settings->match_iou)
            m->match_indices[prior] = m->prior_matches[prior].index;
}

static size_t run_mining_nms(const matching *m, size_t count)
{
    sl_nms_params nms = m->settings->mining_nms;
    list_candidates(m, !m->settings->nms_uses_priors, 0);
    count = sl_select_top_k(m->ranked, count, nms.top_k < 0 ? count : (size_t)nms.top_k);
    size_t valid_count = 0;
    for (size_t i = 0; i < count; i++)
        if (sl_rect_compute_area(m->candidates[sl_sort_key_get_index(m->ranked[i])]) >= SL_MIN_NMS_AREA)
            m->ranked[valid_count++] = m->ranked[i];
    return sl_run_nms(m->ranked, valid_count, m->candidates, nms);
}

/* Of the mining candidates, only those with the highest loss keep their match indices. */
static void mine_hard_examples(const matching *m)
{
    const sl_multibox *settings = m->settings;
    bool mines_positives = settings->mining == SL_MINE_EXAMPLES;
    size_t count = 0, positives = 0;
    for (size_t prior = 0; prior < m->priors; prior++) {
        int32_t match_index = m->match_indices[prior];
        positives += match_index >= 0;
        if (m->truth_count &&
            sl_match_is_mining_candidate(settings, match_index, m->prior_matches[prior].iou))
            m->ranked[count++] = sl_sort_key_pack(
                sl_match_compute_mining_loss(settings, m->image, m->rows, prior, match_index), prior);
        m->prior_matches[prior].index = match_index;
        if (mines_positives || match_index < 0)
            m->match_indices[prior] = SL_MATCH_IGNORED;
    }
    if (settings->mining_nms.threshold > 0)
        count = run_mining_nms(m, count);
    count = sl_select_top_k(m->ranked, count, sl_match_count_mined(settings, positives, count));
    for (size_t i = 0; i < count; i++)
        m->match_indices[sl_sort_key_get_index(m->ranked[i])] =
            m->prior_matches[sl_sort_key_get_index(m->ranked[i])].index;
}

static void match_image(void *context, size_t image, int worker)
{
    const sl_call *call = context;
    const sl_multibox *settings = &call->op->multibox;
    int rounds = sl_match_count_rounds(settings);
    matching m = {.settings = settings,
                  .image = sl_heads_get_image(&settings->heads, call->in, image),
                  .rows = call->in[3],
                  .priors = (size_t)settings->heads.priors};
    m.ranked = (sl_sort_key *)((char *)call->scratch + worker * get_worker_scratch_size(settings));
    m.candidates = (sl_rect *)(m.ranked + m.priors);
    m.prior_matches = (best_match *)(m.candidates + m.priors);
    m.truths = (ground_truth *)(m.prior_matches + m.priors);
    for (int round = 0; round < rounds; round++) {
        m.match_indices = (int32_t *)call->out[0] + (image * rounds + round) * m.priors;
        list_ground_truths(&m, image, rounds > 1 ? round : -1);
        list_candidates(&m, settings->matches_predictions, round);
        match_priors(&m);
        if (settings->mining != SL_MINE_NONE)
            mine_hard_examples(&m);
        else
            for (size_t prior = 0; prior < m.priors; prior++)
                m.match_indices[prior] = SL_MAX(m.match_indices[prior], SL_MATCH_NEGATIVE);
    }
}

static size_t get_match_scratch_size(const sl_op *op, const sl_device *device)
{
    return device->threads * get_worker_scratch_size(&op->multibox);
}

static void run_match(const sl_call *call)
{
    sl_host_for_each(call, call->op->multibox.heads.batch, match_image, (void *)call);
}

const sl_kernel sl_host_match = {.name = "host", .scratch = get_match_scratch_size, .run = run_match};
