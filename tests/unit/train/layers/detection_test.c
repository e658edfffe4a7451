/* SSD's layers against the values that Caffe-SSD's own tests assert. */
#include <math.h>
#include <string.h>

#include "tests/unit/train/layers/test_net.h"
#include "train/backend/host/host.h"
#include "train/backend/host/top_k.h"

static void check_values(const float *actual, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_NEAR(actual[i], expected[i], 1e-5);
}

#define CHECK_VALUES(actual, ...)                                                                            \
    check_values(actual, (const float[]){__VA_ARGS__}, SL_COUNT(((const float[]){__VA_ARGS__})))

static test_values generate_priors(const char *settings)
{
    test_net net = test_net_open(
        test_format_string(
            "input: ['map', 'image'] input_shape { dim: [2, 3, 10, 10] } input_shape { dim: [2, 3, "
            "100, 100] }"
            "layer { type: 'PriorBox' bottom: ['map', 'image'] top: 'p' prior_box_param { %s } }",
            settings),
        (sl_net_options){0});
    test_net_forward(&net);
    test_values priors = test_net_read_output(&net, 0);
    test_net_close(&net);
    return priors;
}

TEST(prior_order_and_size_truncation_match_caffe_ssd)
{
    test_values plain = generate_priors("min_size: 4.9 max_size: 9");
    CHECK(plain.count == 1600);
    CHECK_VALUES(plain.values, .03f, .03f, .07f, .07f, .02f, .02f, .08f, .08f);
    CHECK_VALUES(&plain.values[352], .43f, .43f, .47f, .47f);
    CHECK_VALUES(&plain.values[1596], .1f, .1f, .1f, .1f);
    CHECK(generate_priors("min_size: 4 max_size: 9 aspect_ratio: [2, 3, 0.5]").count == 4800);
    CHECK(generate_priors("min_size: 4 max_size: 9 aspect_ratio: [2, 3] flip: false").count == 3200);
    CHECK_VALUES(&generate_priors("min_size: 8 aspect_ratio: 4 clip: true").values[4], 0, .03f, .13f, .07f,
                 .03f, 0, .07f, .13f);
}

TEST(iou_and_box_coding_match_caffe_ssd)
{
    sl_rect box = {.2f, .3f, .3f, .5f};
    CHECK_NEAR(sl_rect_compute_iou(box, (sl_rect){.1f, .1f, .3f, .4f}), 1.0 / 7, 1e-6);
    CHECK_NEAR(sl_rect_compute_iou(box, (sl_rect){.1f, .1f, .4f, .6f}), 2.0 / 15, 1e-6);
    CHECK(sl_rect_compute_iou(box, (sl_rect){0, 0, .1f, .1f}) == 0);

    static const float prior[] = {.1f, .1f, .3f, .3f, .1f, .1f, .2f, .2f}, expected[] = {0, .2f, .4f, .5f};
    static const float expected_offsets[][4] = {
        {-.1f, .1f, .1f, .2f}, {0, .75f, .693147f, .405465f}, {-.5f, .5f, .5f, 1}};
    for (sl_box_code code = SL_CODE_CORNER; code <= SL_CODE_CORNER_SIZE; code++) {
        float offsets[4];
        sl_box_encode(code, prior, expected, offsets);
        check_values(offsets, expected_offsets[code], 4);
        for (int i = 0; i < 4; i++)
            offsets[i] /= prior[4 + i];
        sl_heads heads = {.priors = 1, .shared_offsets = true, .code = code};
        sl_rect decoded = sl_box_decode((sl_head_values){&heads, offsets, nullptr, prior}, 0, 0);
        check_values((float[]){decoded.x1, decoded.y1, decoded.x2, decoded.y2}, expected, 4);
    }
}

static const char *run_nms(float threshold, int top_k)
{
    static const sl_rect boxes[] = {
        {.1f, .1f, .3f, .3f}, {.2f, .1f, .4f, .3f}, {.2f, 0, .4f, .2f}, {.1f, .2f, .4f, .4f}};
    sl_sort_key entries[] = {sl_sort_key_pack(.8f, 0), sl_sort_key_pack(.7f, 1), sl_sort_key_pack(.4f, 2),
                             sl_sort_key_pack(.5f, 3)};
    const char *text = "";
    for (size_t i = 0, count = sl_run_nms(entries, 4, boxes, (sl_nms_params){threshold, 1, top_k}); i < count;
         i++)
        text = test_format_string("%s%zu", text, sl_sort_key_get_index(entries[i]));
    return text;
}

TEST(nms_matches_caffe_ssd)
{
    assert_string_equal(run_nms(0.3f, -1), "032");
    assert_string_equal(run_nms(0.3f, 2), "0");
    assert_string_equal(run_nms(0.2f, 3), "0");
}

#define VARIANCES .1f, .1f, .2f, .2f
static const float six_priors[48] = {
    .1f, 0,   .4f, .3f, 0,         .1f,       .2f,       .3f,       .2f,       .1f,
    .4f, .4f, .4f, .3f, .7f,       .5f,       .5f,       .4f,       .7f,       .7f,
    .7f, .7f, .8f, .8f, VARIANCES, VARIANCES, VARIANCES, VARIANCES, VARIANCES, VARIANCES};
static const float two_ground_truth_boxes[24] = {0,   1,   0,   .1f, .1f, .3f, .3f, 0,  0,  2,  0,  .3f,
                                                 .3f, .6f, .5f, 1,   -1,  -1,  -1,  -1, -1, -1, -1, -1};

/* Returns one character per prior: its matched ground truth index, '-' for a negative, or '.' if it is
 * ignored. */
static const char *compute_matches(sl_multibox settings)
{
    float offsets[24] = {0}, scores[18];
    int32_t match_indices[6];
    for (int i = 0; i < 18; i++) {
        int prior = i / 3;
        scores[i] = 0.1f * (float)(prior * (i % 3));
    }
    settings.heads = (sl_heads){1, 6, 3, 0, true, false, SL_CODE_CENTER_SIZE};
    settings.box_rows = 3;
    sl_op op = {.kind = SL_OP_MATCH, .multibox = settings};
    sl_device device = {.threads = 1};
    sl_host_match.run(&(sl_call){&op,
                                 &device,
                                 {offsets, scores, six_priors, two_ground_truth_boxes},
                                 {(float *)match_indices},
                                 .scratch = test_alloc(sl_host_match.scratch(&op, &device), 1)});
    char *text = test_alloc(7, 1);
    for (int i = 0; i < 6; i++)
        text[i] = ".-01"[match_indices[i] + 2];
    return text;
}

TEST(prior_matching_and_mining_match_caffe_ssd)
{
    assert_string_equal(compute_matches((sl_multibox){.bipartite_only = true}), "0--1--");
    assert_string_equal(compute_matches((sl_multibox){.match_iou = 0.3f}), "00-1--");
    assert_string_equal(compute_matches((sl_multibox){.match_iou = 0.001f}), "00011-");
    assert_string_equal(compute_matches((sl_multibox){.match_iou = 0.3f, .skips_difficult = true}), "00----");
    sl_multibox mined = {
        .match_iou = 0.5f, .mining = SL_MINE_NEGATIVES, .negative_iou = 0.5f, .negatives_per_positive = 1};
    assert_string_equal(compute_matches(mined), "0..1--");
    mined.mining = SL_MINE_EXAMPLES;
    mined.example_count = 3;
    assert_string_equal(compute_matches(mined), "0..1.-");
}

static test_net open_loss(const char *settings, int offsets, const float *boxes)
{
    test_net net = test_net_open(
        test_format_string(
            "force_backward: true input: ['offsets', 'scores', 'priors', 'boxes'] input_shape { dim: [1, %d] "
            "} "
            "input_shape { dim: [1, 18] } input_shape { dim: [1, 2, 24] } input_shape { dim: [1, 1, 3, 8] }"
            "layer { type: 'MultiBoxLoss' bottom: ['offsets', 'scores', 'priors', 'boxes'] "
            "multibox_loss_param { num_classes: 3 %s } }",
            offsets, settings),
        (sl_net_options){.backward = true});
    test_net_set_input(&net, 2, six_priors);
    test_net_set_input(&net, 3, boxes);
    return net;
}

TEST(the_loss_matches_its_formula_and_is_zero_without_ground_truth)
{
    float scores[18], padding_rows[24];
    for (int i = 0; i < 18; i++) {
        int prior = i / 3;
        scores[i] = 0.1f * (float)(prior * (i % 3));
    }
    for (int i = 0; i < 24; i++)
        padding_rows[i] = -1;
    test_net net = open_loss("code_type: CENTER_SIZE neg_pos_ratio: 1", 24, two_ground_truth_boxes);
    test_net_set_input(&net, 1, scores);
    CHECK_NEAR(test_net_forward(&net), 6.68992, 1e-4);
    test_net_set_input(&net, 3, padding_rows);
    CHECK(test_net_forward(&net) == 0);
    CHECK_OK(sl_net_backward(net.net, &err));
    check_values(test_net_read_input_gradient(&net, 1).values, (float[18]){0}, 18);
    test_net_close(&net);
}

static void check_finite_differences(const test_net *net, size_t input, test_values values)
{
    const float step = 2e-3f;
    test_net_forward(net);
    CHECK_OK(sl_net_backward(net->net, &err));
    test_values gradient = test_net_read_input_gradient(net, input);
    for (size_t i = 0; i < values.count; i++) {
        float losses[3];
        for (int side = 0; side < 3; side++) {
            values.values[i] += side == 1 ? -2 * step : step;
            test_net_set_input(net, input, values.values);
            losses[side] = test_net_forward(net);
        }
        CHECK_NEAR(gradient.values[i], (losses[0] - losses[1]) / (2 * step), 5e-3);
    }
}

TEST(the_loss_gradient_matches_finite_differences_in_every_mode)
{
    static const char *const modes[] = {
        "overlap_threshold: 0.3 loc_weight: 2",
        "code_type: CENTER_SIZE conf_loss_type: LOGISTIC loc_loss_type: L2 neg_pos_ratio: 1",
        "code_type: CORNER_SIZE mining_type: HARD_EXAMPLE sample_size: 4 nms_param { nms_threshold: 0.2 }",
        "mining_type: NONE use_prior_for_matching: false bp_inside: true ignore_cross_boundary_bbox: true",
        "mining_type: NONE share_location: false",
        "mining_type: NONE share_location: false use_prior_for_matching: false",
    };
    for (size_t i = 0; i < SL_COUNT(modes); i++) {
        int offsets = strstr(modes[i], "share_location") ? 72 : 24;
        test_net net = open_loss(modes[i], offsets, two_ground_truth_boxes);
        test_values values[] = {test_generate_pattern(1, offsets), test_generate_pattern(2, 18)};
        for (size_t input = 0; input < 2; input++)
            test_net_set_input(&net, input, values[input].values);
        for (size_t input = 0; input < 2; input++)
            check_finite_differences(&net, input, values[input]);
        test_net_close(&net);
    }
}

TEST(detections_match_caffe_ssd)
{
    float priors[32], offsets[32], scores[16] = {0, 1, 0, .8f, 0, .6f, 0, .4f, 0, 0, 0, .2f, 0, .4f, 0, .6f};
    for (int i = 0; i < 16; i++) {
        bool is_second_half = i % 2 ? i / 8 : i / 4 % 2;
        priors[i] = (is_second_half ? .75f : .25f) + (i % 4 < 2 ? -.15f : .15f);
        priors[16 + i] = .1f;
        offsets[i] = is_second_half ? -.5f : .5f;
        offsets[16 + i] = 3 * offsets[i];
    }
    test_net net = test_net_open(
        "input: ['offsets', 'scores', 'priors'] input_shape { dim: [2, 16] } input_shape { dim: [2, 8] } "
        "input_shape { dim: [1, 2, 16] }"
        "layer { type: 'DetectionOutput' bottom: ['offsets', 'scores', 'priors'] top: 'found' "
        "detection_output_param { num_classes: 2 keep_top_k: 4 nms_param { nms_threshold: 0.1 } } }",
        (sl_net_options){0});
    test_net_set_input(&net, 0, offsets);
    test_net_set_input(&net, 1, scores);
    test_net_set_input(&net, 2, priors);
    test_net_forward(&net);
    const float *rows = test_net_read_output(&net, 0).values;
    CHECK_VALUES(rows, 0, 1, 1, .15f, .15f, .45f, .45f, 0, 1, .8f);
    CHECK_VALUES(rows + 21, 0, 1, .4f, .55f, .55f, .85f, .85f, 1, 1, .6f, .45f, .45f, .75f, .75f, 1, 1, 0,
                 .25f, .25f, .55f, .55f, 1, -1);
    test_net_close(&net);
}

TEST(logistic_loss_without_mining_labels_every_negative_as_background)
{
    float scores[18] = {2, 0, 0, 2, 0, 0, 2, 0, 0, 2, 0, 0, 2, 0, 0, 2, 0, 0};
    test_net net =
        open_loss("conf_loss_type: LOGISTIC mining_type: NONE loc_weight: 0", 24, two_ground_truth_boxes);
    test_net_set_input(&net, 1, scores);
    CHECK_NEAR(test_net_forward(&net), (4 * log1p(exp(-2)) + 2 * log1p(exp(2)) + 12 * log(2)) / 2, 1e-5);
    test_net_close(&net);
}

/* Returns the output of `layers`, whose input x holds `values` in the shape `dims`. */
static const float *run_layers(const char *dims, const float *values, const char *layers)
{
    test_net net = test_net_open(test_format_string("input: 'x' input_shape { dim: [%s] } %s", dims, layers),
                                 (sl_net_options){0});
    test_net_set_input(&net, 0, values);
    test_net_forward(&net);
    const float *result = test_net_read_output(&net, 0).values;
    test_net_close(&net);
    return result;
}

TEST(normalize_permute_and_smooth_l1_match_their_formulas)
{
    static const float x[] = {3, 0, 4, 12};
    CHECK_VALUES(run_layers("1, 2, 1, 2", x, "layer { type: 'Normalize' bottom: 'x' top: 'y' }"), 3.f / 13, 0,
                 4.f / 13, 12.f / 13);
    CHECK_VALUES(
        run_layers("1, 2, 1, 2", x,
                   "layer { type: 'Normalize' bottom: 'x' top: 'y' norm_param { across_spatial: false "
                   "channel_shared: false scale_filler { value: 20 } } }"),
        12, 0, 16, 20);
    CHECK_VALUES(run_layers("1, 2, 1, 2", x,
                            "layer { type: 'Permute' bottom: 'x' top: 'y' permute_param { order: 3 } }"),
                 3, 4, 0, 12);
    CHECK_VALUES(run_layers("2, 2", (const float[]){.5f, 0, -3, 1},
                            "layer { type: 'Eltwise' bottom: ['x', 'x'] top: 'twice' }"
                            "layer { type: 'SmoothL1Loss' bottom: ['twice', 'x'] top: 'y' }"),
                 (.125f + 2.5f + .5f) / 2);
}

TEST(without_a_background_every_class_is_detected)
{
    const float *rows =
        run_layers("1, 1, 1, 1", (const float[]){0},
                   "layer { type: 'PriorBox' bottom: ['x', 'x'] top: 'p' prior_box_param { min_size: 1 } }"
                   "layer { type: 'Concat' bottom: ['x', 'x', 'x', 'x'] top: 'zeros' }"
                   "layer { type: 'DetectionOutput' bottom: ['zeros', 'zeros', 'p'] top: 'found' "
                   "detection_output_param { num_classes: 4 background_label_id: -1 } }");
    CHECK_VALUES(rows, 0, 0, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 2);
}

TEST_MAIN(cmocka_unit_test(logistic_loss_without_mining_labels_every_negative_as_background),
          cmocka_unit_test(normalize_permute_and_smooth_l1_match_their_formulas),
          cmocka_unit_test(without_a_background_every_class_is_detected),
          cmocka_unit_test(prior_order_and_size_truncation_match_caffe_ssd),
          cmocka_unit_test(iou_and_box_coding_match_caffe_ssd), cmocka_unit_test(nms_matches_caffe_ssd),
          cmocka_unit_test(prior_matching_and_mining_match_caffe_ssd),
          cmocka_unit_test(the_loss_matches_its_formula_and_is_zero_without_ground_truth),
          cmocka_unit_test(the_loss_gradient_matches_finite_differences_in_every_mode),
          cmocka_unit_test(detections_match_caffe_ssd))
