/* Ties must break identically under any rounding. So boxes lie on a grid, where sums and products are exact,
 * and equal scores come from equal rows. */
#include "tests/unit/train/backend/detection_cases.h"

#include <string.h>

#include "common/base/arena.h"
#include "tests/support/test.h"
#include "tests/unit/train/backend/compare.h"

enum { GRID = 16, CASE_COUNT = 3 };

static sl_random *rng;
static sl_arena arena;

static int draw_below(int bound)
{
    return (int)sl_random_next_below(rng, (uint64_t)bound);
}

static bool draw_bool(void)
{
    return draw_below(2);
}

/* Usually small; occasionally larger than a GPU thread block. */
static int draw_size(int small_max, int large_max)
{
    return 1 + draw_below(draw_below(4) ? small_max : large_max);
}

static float *allocate_floats(size_t count)
{
    float *values = sl_arena_alloc(&arena, count, sizeof *values);
    CHECK(values);
    return values;
}

/* The box may extend `margin` grid cells outside the image. */
static void draw_box(float *corners, int margin)
{
    for (int axis = 0; axis < 2; axis++) {
        int size = 2 + draw_below(GRID / 2), start = draw_below(GRID - size + 1 + 2 * margin) - margin;
        corners[axis] = (float)start / GRID;
        corners[axis + 2] = (float)(start + size) / GRID;
    }
}

static float *draw_priors(size_t count)
{
    float *priors = allocate_floats(8 * count);
    for (size_t i = 0; i < count; i++) {
        draw_box(priors + 4 * i, 1);
        if (i && !draw_below(6))
            memcpy(priors + 4 * i, priors + 4 * (size_t)draw_below((int)i), 4 * sizeof *priors);
    }
    for (size_t i = 4 * count; i < 8 * count; i++)
        priors[i] = draw_bool() ? 0.125f : 0.25f;
    return priors;
}

static float *draw_offsets(const sl_heads *heads, size_t count)
{
    float *offsets = allocate_floats(count), range = heads->variance_in_offsets ? 0.25f : 1.5f;
    if (draw_below(3)) /* Otherwise every prediction is its prior. */
        for (size_t i = 0; i < count; i++)
            offsets[i] =
                sl_random_next_uniform(rng, -range, range) / (heads->code == SL_CODE_CORNER ? 4.f : 1.f);
    return offsets;
}

static float *draw_scores(const sl_heads *heads, size_t count, float min, float max)
{
    float *scores = allocate_floats(count);
    size_t distinct_count = draw_bool() ? count : (size_t)heads->classes * (size_t)(1 + draw_below(5));
    for (size_t i = 0; i < count; i++)
        scores[i] = i < distinct_count ? sl_random_next_uniform(rng, min, max) : scores[i - distinct_count];
    return scores;
}

/* Some rows are padding, some duplicate a box, and some have an out-of-range label. */
static float *draw_ground_truth(const sl_multibox *settings)
{
    float *rows = allocate_floats((size_t)settings->box_rows * SL_BOX_VALUES);
    bool is_empty = !draw_below(8);
    for (int i = 0; i < settings->box_rows; i++) {
        float *row = rows + i * SL_BOX_VALUES;
        row[SL_BOX_IMAGE] = is_empty || !draw_below(5) ? -1 : (float)draw_below(settings->heads.batch);
        row[SL_BOX_LABEL] = (float)draw_below(settings->heads.classes + !draw_below(4));
        row[SL_BOX_DIFFICULT] = (float)!draw_below(4);
        draw_box(row + SL_BOX_CORNERS, 0);
        if (i && !draw_below(4))
            memcpy(row + SL_BOX_CORNERS, row - SL_BOX_VALUES + SL_BOX_CORNERS, 4 * sizeof *row);
    }
    return rows;
}

static sl_heads draw_heads(void)
{
    sl_heads heads = {.batch = 1 + draw_below(3)};
    heads.priors = draw_size(60, 700);
    heads.classes = 2 + draw_below(4);
    heads.background = draw_bool() ? 0 : draw_below(heads.classes);
    heads.shared_offsets = draw_below(4);
    heads.variance_in_offsets = !draw_below(3);
    heads.code = (sl_box_code)draw_below(3);
    return heads;
}

static sl_nms_params draw_nms_settings(void)
{
    sl_nms_params nms = {.threshold = (float)(1 + draw_below(6)) / 8};
    nms.eta = draw_bool() ? 1 : 0.9f;
    nms.top_k = draw_below(3) ? draw_size(30, 400) - 1 : -1;
    return nms;
}

/* Only settings that a MultiBoxLoss layer accepts. */
static sl_multibox draw_multibox(void)
{
    sl_multibox m = {.heads = draw_heads(), .localization_weight = 0.7f, .confidence_weight = 1.5f};
    bool *const flags[] = {&m.skips_difficult,
                           &m.agnostic,
                           &m.matches_predictions,
                           &m.bipartite_only,
                           &m.ignores_cross_boundary,
                           &m.nms_uses_priors,
                           &m.squared,
                           &m.logistic,
                           &m.backprop_inside_only};
    for (size_t i = 0; i < SL_COUNT(flags); i++)
        *flags[i] = !draw_below(3);
    m.box_rows = draw_below(10) ? 1 + draw_below(16) : 250 + draw_below(30);
    m.match_iou = (float)(1 + draw_below(4)) / 8;
    m.negative_iou = (float)(1 + draw_below(4)) / 8;
    m.mining = m.heads.shared_offsets ? (sl_mining)draw_below(3) : SL_MINE_NONE;
    m.negatives_per_positive = (float)draw_below(8) / 2;
    m.example_count = draw_below(80);
    m.divisor = draw_bool() ? 0 : 3;
    if (draw_bool())
        m.mining_nms = draw_nms_settings();
    m.mining_nms.eta = 1;
    if (m.logistic && draw_bool())
        m.heads.background = m.heads.classes;
    if (m.agnostic) {
        m.heads.classes = 2;
        m.heads.background = 0;
    }
    return m;
}

static void compare_losses(sl_device *device, int label)
{
    sl_op op = {
        SL_OP_MATCH, {PRESENT, PRESENT, PRESENT, PRESENT}, {PRESENT}, label, .multibox = draw_multibox()};
    const sl_heads *heads = &op.multibox.heads;
    sl_op_sizes sizes = sl_op_get_sizes(&op);
    float *match_indices = allocate_floats(sizes.out[0]);
    const void *in[SL_OP_INPUTS] = {[4] = match_indices, &(float){0.6f}};
    in[0] = draw_offsets(heads, sizes.in[0]);
    in[1] = draw_scores(heads, sizes.in[1], -3, 3);
    in[2] = draw_priors((size_t)heads->priors);
    in[3] = draw_ground_truth(&op.multibox);
    compare_on_inputs(device, &op, in, match_indices, 0, rng);

    op.kind = SL_OP_MULTIBOX_LOSS;
    op.in[4] = PRESENT;
    compare_on_inputs(device, &op, in, nullptr, 1e-5, rng);

    int absent_output = draw_below(4);
    op.kind = SL_OP_MULTIBOX_LOSS_BACKWARD;
    op.in[5] = PRESENT;
    for (int i = 0; i < 2; i++)
        op.out[i] = i == absent_output ? SL_NO_TENSOR : PRESENT;
    compare_on_inputs(device, &op, in, nullptr, 1e-5, rng);
}

static void compare_detections(sl_device *device, int label)
{
    sl_op op = {SL_OP_DETECT, {PRESENT, PRESENT, PRESENT}, {PRESENT}, label, .detect.heads = draw_heads()};
    sl_heads *heads = &op.detect.heads;
    if (!draw_below(16)) { /* More (image, class) pairs than a GPU launches blocks. */
        heads->classes = 260 / heads->batch + 1;
        heads->priors = 1 + draw_below(8);
    }
    if (!draw_below(4))
        heads->background = -1;
    op.detect.score_threshold = draw_below(8) ? (float)draw_below(4) / 4 : 1;
    op.detect.nms = draw_nms_settings();
    op.detect.keep_top_k = draw_size(30, 400);
    sl_op_sizes sizes = sl_op_get_sizes(&op);
    float *scores = draw_scores(heads, sizes.in[1], 0, 1);
    if (draw_bool()) /* Scores are only compared, so they may also tie across classes and with the threshold.
                      */
        for (size_t i = 0; i < sizes.in[1]; i++)
            scores[i] = (float)draw_below(9) / 8;
    const void *in[SL_OP_INPUTS] = {draw_offsets(heads, sizes.in[0]), scores};
    in[2] = draw_priors((size_t)heads->priors);
    compare_on_inputs(device, &op, in, nullptr, 1e-6, rng);
}

void compare_detection_ops(sl_device *device, int label, sl_random *random)
{
    rng = random;
    for (int i = 0; i < CASE_COUNT; i++) {
        compare_losses(device, label);
        compare_detections(device, label);
        sl_arena_free(&arena);
    }
}
