/* Ranks, as threads, against one rank with the whole batch. The nets generate their own data. */
#include <math.h>
#include <string.h>

#include "tests/support/test.h"
#include "train/evaluation/scores.h"
#include "train/runtime/device.h"
#include "train/solver/divergence.h"
#include "train/solver/fingerprint.h"
#include "train/solver/replica_sync.h"

enum { BATCH_SIZE = 6, MAX_RANKS = 3, STEP_COUNT = 3, MAX_VALUES = 1 << 18, MAX_SCORES = 256 };

// clang-format off
#define XAVIER "weight_filler { type: 'xavier' }"
#define LAYER(name, type, bottom, rest)                                                                      \
    "layer { name: '" name "' type: '" type "' bottom: '" bottom "' top: '" name "' " rest " }"
#define INNER_PRODUCT(name, bottom, outputs, rest)                                                                 \
    LAYER(name, "InnerProduct", bottom, "inner_product_param { num_output: " #outputs " " XAVIER " } " rest)
#define CONV(name, bottom, outputs)                                                                          \
    LAYER(name, "Convolution", bottom,                                                                       \
          "convolution_param { num_output: " #outputs " kernel_size: 3 pad: 1 " XAVIER " }")
#define NORM(name, bottom)                                                                                   \
    LAYER(name "_norm", "BatchNorm", bottom, "")                                                             \
    LAYER(name "_scale", "Scale", name "_norm", "scale_param { bias_term: true }")                           \
    LAYER(name, "ReLU", name "_scale", "")
#define DATA                                                                                                 \
    "layer { name: 'data' type: 'DummyData' top: 'x' top: 'drawn' top: 'chance' dummy_data_param {"          \
    "  shape { dim: [6, 3, 4, 4] } shape { dim: 6 } shape { dim: 6 }"                                        \
    "  data_filler { type: 'gaussian' } data_filler { type: 'uniform' } data_filler { type: 'uniform' } } }" \
    LAYER("label", "Threshold", "drawn", "threshold_param { threshold: 0.5 }")                               \
    LAYER("selected", "Threshold", "chance", "threshold_param { threshold: 0.5 }")
#define SCORES DATA INNER_PRODUCT("scores", "x", 3, "")
#define LOSS(bottom, rest) LAYER("loss", "SoftmaxWithLoss", bottom, "bottom: 'label' " rest)
#define ONE_SCORE DATA INNER_PRODUCT("score", "x", 1, "")
#define FILTERED                                                                                             \
    SCORES "layer { type: 'Filter' bottom: ['scores', 'label', 'selected'] top: ['kept', 'kept_label'] }"
/* [3 steps][batch][4][4], and two inner products of it. */
#define TIME_MAJOR                                                                                              \
    DATA LAYER("steps", "Permute", "x", "permute_param { order: [1, 0] }")                                   \
        LAYER("a", "InnerProduct", "steps", "inner_product_param { axis: 2 num_output: 5 " XAVIER " }")      \
            LAYER("b", "InnerProduct", "steps", "inner_product_param { axis: 2 num_output: 5 " XAVIER " }")

static const struct {
    const char *name, *text;
} cases[] = {
    {"ignored labels", SCORES LOSS("scores", "loss_param { ignore_label: 1 }")
                           LAYER("accuracy", "Accuracy", "scores", "bottom: 'label' top: 'by_class'")},
    {"a sum", SCORES LOSS("scores", "loss_param { normalization: NONE }")},
    {"ignored labels that count", SCORES LOSS("scores", "loss_param { ignore_label: 1 normalization: FULL }")},
    {"sigmoids", ONE_SCORE LAYER("loss", "SigmoidCrossEntropyLoss", "score",
                                 "bottom: 'label' loss_param { ignore_label: 0 normalization: VALID }")},
    {"a filtered softmax", FILTERED LAYER("loss", "SoftmaxWithLoss", "kept", "bottom: 'kept_label'")},
    {"a filtered hinge", FILTERED LAYER("loss", "HingeLoss", "kept", "bottom: 'kept_label'")},
    {"a plain blob", SCORES LAYER("squares", "Power", "scores", "power_param { power: 2 } loss_weight: 0.1")},
    {"reductions", SCORES LAYER("sum", "Reduction", "scores", "reduction_param { operation: SUMSQ } loss_weight: 0.1")
                       LAYER("mean", "Reduction", "scores", "reduction_param { operation: MEAN } loss_weight: 2")},
    {"a penalty on parameters",
     SCORES LOSS("scores", "") "layer { name: 'p' type: 'Parameter' top: 'p' parameter_param { shape { dim: 6 } } }"
         LAYER("penalty", "Exp", "p", "loss_weight: 0.5")},
    {"a function of a loss", SCORES LOSS("scores", "loss_param { ignore_label: 1 } loss_weight: 0")
                                 LAYER("root", "Power", "loss", "power_param { shift: 1 power: 0.5 } loss_weight: 1")},
    {"random draws", DATA CONV("conv", "x", 4) LAYER("positive", "Sigmoid", "conv", "")
                         LAYER("dropped", "Dropout", "positive", "")
                             LAYER("pool", "Pooling", "dropped", "pooling_param { pool: STOCHASTIC kernel_size: 2 }")
                                 INNER_PRODUCT("scores", "pool", 3, "") LOSS("scores", "")},
    {"a batch on axis 1", TIME_MAJOR LAYER("dropped", "Dropout", "a", "")
                              LAYER("loss", "EuclideanLoss", "dropped", "bottom: 'b'")
                                  LAYER("shown", "TanH", "a", "")},
    {"a joined batch", SCORES LAYER("twice", "Concat", "scores", "bottom: 'scores' concat_param { axis: 0 }")
                           LAYER("dropped", "Dropout", "twice", "")
                               LAYER("squares", "Power", "dropped", "power_param { power: 2 } loss_weight: 0.1")},
    {"several buckets", DATA INNER_PRODUCT("wide", "x", 1400, "") LAYER("bent", "TanH", "wide", "")
                            INNER_PRODUCT("frozen", "bent", 20, "param { lr_mult: 0 } param { lr_mult: 0 }")
                                INNER_PRODUCT("wider", "frozen", 3300, "") INNER_PRODUCT("scores", "wider", 3, "") LOSS("scores", "")},
};

static const char batch_norm_net[] = DATA CONV("conv1", "x", 96) NORM("relu1", "conv1") CONV("conv2", "relu1", 96)
    NORM("relu2", "conv2") CONV("conv3", "relu2", 96) NORM("relu3", "conv3") INNER_PRODUCT("scores", "relu3", 3, "")
        LOSS("scores", "");
// clang-format on

typedef struct rank_result {
    float loss, *weights;
    double scores[MAX_SCORES];
    size_t weight_count, trained_count, bucket_count, score_count;
    uint64_t bytes_sent;
} rank_result;

typedef struct rank_state {
    sl_process_group group;
    sl_device *device;
    sl_document *document;
    sl_model *model;
    sl_optimizer updater;
    sl_replica_sync exchange;
    sl_scores scores;
} rank_state;

typedef struct job_case {
    const char *text, *last_rank_text; /* The second is optional. */
    int passes, local_steps;
    sl_status (*work)(rank_state *state, rank_result *result, sl_error *error);
    rank_result results[MAX_RANKS];
} job_case;

static sl_status open_rank(const job_case *job, rank_state *s, sl_error *error)
{
    int ranks = sl_process_group_get_size(&s->group);
    const char *text = job->last_rank_text && sl_process_group_get_rank(&s->group) == ranks - 1
                           ? job->last_rank_text
                           : job->text;
    SL_TRY(sl_device_open(&(sl_device_options){.threads = 1}, &s->device, error));
    SL_TRY(sl_document_parse_text("net.prototxt", (sl_bytes){(const uint8_t *)text, strlen(text)},
                                  &caffe__net_parameter__descriptor, &s->document, error));
    sl_model_options options = {
        .source = {.document = s->document, .definition = sl_document_get_root(s->document)},
        .device = s->device,
        .group = &s->group,
        .backward = true,
        .seed = 3,
        .batch_size = BATCH_SIZE / ranks};
    SL_TRY(sl_model_open(&options, &s->model, error));
    sl_fingerprint fingerprint = {.group = &s->group};
    sl_fingerprint_add_model(&fingerprint, s->model, "training");
    SL_TRY(sl_fingerprint_compare(&fingerprint, error));
    sl_optimizer_config rule = {.momentum = 0.9f, .clip_norm = 20, .iter_size = SL_MAX(job->passes, 1)};
    SL_TRY(sl_optimizer_init(&s->updater, s->model->net, s->device, &rule, error));
    SL_TRY(sl_scores_init(&s->scores, s->model->net, error));
    return sl_replica_sync_open(&s->exchange, s->model, &s->updater,
                                (sl_replica_sync_options){.local_steps = job->local_steps}, error);
}

static sl_status run_rank(sl_comm *comm, void *context, sl_error *error)
{
    job_case *job = context;
    rank_state s = {.group.comm = comm};
    sl_status status = open_rank(job, &s, error);
    if (status == SL_OK)
        status = job->work(&s, &job->results[sl_process_group_get_rank(&s.group)], error);
    sl_replica_sync_close(&s.exchange);
    sl_scores_free(&s.scores);
    sl_optimizer_free(&s.updater);
    sl_model_close(s.model);
    sl_document_close(s.document);
    sl_device_close(s.device);
    return status;
}

static sl_status run_job(job_case *job, int ranks)
{
    static float weights[MAX_RANKS + 1][MAX_VALUES];
    for (int rank = 0; rank < ranks; rank++)
        job->results[rank] = (rank_result){.weights = weights[ranks == 1 ? MAX_RANKS : rank]};
    return sl_job_run((sl_job_options){ranks, 60}, run_rank, job, &err);
}

static sl_status record_result(rank_state *s, rank_result *result, sl_error *error)
{
    const sl_net_info *info = sl_net_get_info(s->model->net);
    SL_TRY(sl_scores_add(&s->scores, s->model->net, 1, error));
    SL_TRY(sl_scores_all_reduce(&s->scores, &s->group, error));
    for (const sl_score *score = s->scores.outputs; score < s->scores.outputs + s->scores.count; score++)
        for (size_t index = 0; index < score->count && result->score_count < MAX_SCORES; index++)
            result->scores[result->score_count++] = sl_score_get_mean(score, index);
    result->weight_count = SL_MIN(info->flat_count, MAX_VALUES);
    result->trained_count = info->trained_count;
    result->bucket_count = info->bucket_count;
    result->bytes_sent = sl_comm_get_bytes_sent(s->group.comm);
    return sl_download(s->device, result->weights, info->weights, result->weight_count * sizeof(float),
                       error);
}

static sl_status run_training(rank_state *s, rank_result *result, sl_error *error)
{
    uint64_t key = 0;
    for (int step = 0; step < STEP_COUNT; step++) {
        for (int pass = 0; pass < s->updater.config.iter_size; pass++) {
            SL_TRY(sl_model_start_forward(s->model, s->model->net, key++, error));
            SL_TRY(sl_replica_sync_backward(&s->exchange, pass, error));
            SL_TRY(sl_net_read_loss(s->model->net, &result->loss, error));
        }
        SL_TRY(sl_optimizer_step(&s->updater, step, 0.01f, error));
        SL_TRY(sl_replica_sync_end_step(&s->exchange, step + 1, error));
    }
    SL_TRY(sl_replica_sync_average_weights(&s->exchange, error));
    return record_result(s, result, error);
}

static void check_close(const char *name, const char *quantity, double actual, double expected)
{
    if (!(fabs(actual - expected) <= 1e-5 * (1 + fabs(expected))))
        FAIL("%s: %s is %.9g, not %.9g", name, quantity, actual, expected);
}

static void check_same_weights(const job_case *job, int ranks)
{
    for (int rank = 1; rank < ranks; rank++)
        assert_memory_equal(job->results[rank].weights, job->results->weights,
                            job->results->weight_count * sizeof(float));
}

TEST(data_parallel_training_matches_a_single_rank)
{
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        for (int ranks = 2; ranks <= MAX_RANKS; ranks++) {
            job_case single_rank = {.text = cases[i].text, .passes = ranks - 1, .work = run_training},
                     job = single_rank;
            CHECK_OK(run_job(&single_rank, 1));
            CHECK_OK(run_job(&job, ranks));
            const rank_result *actual = &job.results[ranks - 1], *expected = single_rank.results;
            check_close(cases[i].name, "the loss", actual->loss, expected->loss);
            assert_int_equal(actual->score_count, expected->score_count);
            for (size_t index = 0; index < expected->score_count; index++)
                check_close(cases[i].name, "an output", actual->scores[index], expected->scores[index]);
            for (size_t index = 0; index < expected->weight_count; index++)
                check_close(cases[i].name, "a weight", actual->weights[index], expected->weights[index]);
            check_same_weights(&job, ranks);
        }
    }
}

TEST(only_trained_parameters_are_all_reduced_once_per_update)
{
    job_case job = {.text = cases[SL_COUNT(cases) - 1].text, .passes = 2, .work = run_training};
    CHECK_OK(run_job(&job, 2));
    const rank_result *actual = job.results;
    assert_int_equal(actual->bucket_count, 2);
    CHECK(actual->weight_count - actual->trained_count >= 1400 * 20);
    assert_int_equal(actual->bytes_sent, STEP_COUNT * actual->trained_count * sizeof(float));
}

TEST(ranks_end_with_the_same_weights_and_statistics)
{
    for (int local_steps = 1; local_steps <= 2; local_steps++) {
        job_case job = {.text = batch_norm_net, .local_steps = local_steps, .work = run_training};
        CHECK_OK(run_job(&job, 3));
        CHECK(job.results->weights[job.results->trained_count] != 0);
        check_same_weights(&job, 3);
    }
}

/* Corrupts each bucket after reading it, as an in-flight all-reduce would. */
static sl_status compare_buckets_with_full_backward(rank_state *s, rank_result *result, sl_error *error)
{
    sl_net *net = s->model->net;
    const sl_net_info *info = sl_net_get_info(net);
    SL_TRY(sl_model_start_forward(s->model, net, 0, error));
    for (size_t i = 0; i < info->bucket_count; i++) {
        sl_net_bucket bucket = info->buckets[i];
        SL_TRY(sl_net_backward_bucket(net, i, error));
        memcpy(result->weights + bucket.offset, info->gradients + bucket.offset,
               bucket.count * sizeof(float));
        for (size_t index = bucket.offset; index < bucket.offset + bucket.count; index++)
            info->gradients[index] *= 1000;
        result->bucket_count += !i || bucket.end_op > info->buckets[i - 1].end_op;
    }
    SL_TRY(sl_model_start_forward(s->model, net, 0, error));
    SL_TRY(sl_net_backward(net, error));
    for (size_t index = 0; index < info->trained_count; index++)
        if (result->weights[index] != info->gradients[index])
            return sl_fail(error, SL_INVALID, "gradient %zu was not final", index);
    return SL_OK;
}

TEST(a_bucket_is_final_before_the_backward_pass_ends)
{
    job_case job = {.text = batch_norm_net, .work = compare_buckets_with_full_backward};
    CHECK_OK(run_job(&job, 2));
    assert_int_equal(job.results->bucket_count, 3);
}

TEST(a_rank_with_a_different_net_is_rejected)
{
    job_case job = {.text = SCORES LOSS("scores", "loss_param { ignore_label: 1 }"),
                    .last_rank_text = SCORES LOSS("scores", "loss_param { ignore_label: 2 }"),
                    .work = run_training};
    CHECK_FAILS(run_job(&job, 3), SL_INVALID,
                "rank 2 differs from rank 0 in layer 'loss' of the training net");
}

static sl_status fail_on_later_ranks(rank_state *s, rank_result *result, sl_error *error)
{
    int rank = sl_process_group_get_rank(&s->group);
    sl_status local_status = rank ? sl_fail(error, SL_CORRUPT, "record %d is corrupt", 10 * rank) : SL_OK;
    sl_status global_status = sl_process_group_sync_status(&s->group, local_status, nullptr, error);
    result->score_count = global_status == SL_CORRUPT && s->group.failure_synced;
    return global_status;
}

TEST(all_ranks_return_the_first_failure)
{
    job_case job = {.text = cases->text, .work = fail_on_later_ranks};
    CHECK(run_job(&job, 3) == SL_CORRUPT);
    assert_string_equal(err.message, "rank 1: record 10 is corrupt");
    for (int rank = 0; rank < 3; rank++)
        CHECK(job.results[rank].score_count);
}

static sl_status run_until_divergence(rank_state *s, rank_result *result, sl_error *error)
{
    for (int step = 0; step < 1000; step++) {
        SL_TRY(sl_model_start_forward(s->model, s->model->net, (uint64_t)step, error));
        SL_TRY(sl_replica_sync_backward(&s->exchange, 0, error));
        SL_TRY(sl_net_read_loss(s->model->net, &result->loss, error));
        if (!isfinite(result->loss))
            return sl_divergence_report(s->model, step, result->loss, error);
    }
    return SL_OK;
}

TEST(divergence_on_one_rank_stops_all_and_reports_the_rank)
{
    job_case single_rank = {.text = SCORES LAYER("log", "Log", "chance",
                                                 "log_param { shift: -0.02 } loss_weight: 1"),
                            .work = run_until_divergence},
             job = single_rank;
    CHECK_FAILS(run_job(&single_rank, 1), SL_DIVERGED, "layer 'log'");
    const char *expected = test_format_string("%s", err.message);
    CHECK_FAILS(run_job(&job, 3), SL_DIVERGED, expected);
    CHECK(sl_starts_with(err.message, "rank "));
}

TEST_MAIN(cmocka_unit_test(data_parallel_training_matches_a_single_rank),
          cmocka_unit_test(divergence_on_one_rank_stops_all_and_reports_the_rank),
          cmocka_unit_test(only_trained_parameters_are_all_reduced_once_per_update),
          cmocka_unit_test(ranks_end_with_the_same_weights_and_statistics),
          cmocka_unit_test(a_bucket_is_final_before_the_backward_pass_ends),
          cmocka_unit_test(a_rank_with_a_different_net_is_rejected),
          cmocka_unit_test(all_ranks_return_the_first_failure))
