#include <math.h>
#include <string.h>

#include "common/base/files.h"
#include "tests/support/test.h"
#include "tests/unit/train/api/inputs.h"

#define SETTINGS "base_lr: 0.25 lr_policy: 'fixed' max_iter: 6 snapshot_prefix: 's' "

#define CLASSIFIER                                                                                           \
    SETTINGS "momentum: 0.9 test_iter: 2 test_interval: 100 test_initialization: false net_param {"          \
             "layer { type: 'Data' top: 'x' top: 'label' data_param { batch_size: 2 } transform_param { "    \
             "scale: 0.001 mirror: true } }"                                                                 \
             "layer { name: 'ip' type: 'InnerProduct' bottom: 'x' top: 'ip' inner_product_param { "          \
             "num_output: 3 } }"                                                                             \
             "layer { type: 'SoftmaxWithLoss' bottom: 'ip' bottom: 'label' top: 'loss' } }"

/* loss = (w x - y)^2 / 2 */
#define REGRESSION                                                                                           \
    SETTINGS "test_iter: 1 test_interval: 100 net_param {"                                                   \
             "layer { type: 'Input' top: 'x' top: 'y' input_param { shape { dim: [1, 1] } } }"               \
             "layer { name: 'ip' type: 'InnerProduct' bottom: 'x' top: 'ip' inner_product_param { "          \
             "num_output: 1 bias_term: false } }"                                                            \
             "layer { type: 'EuclideanLoss' bottom: 'ip' bottom: 'y' top: 'loss' } }"

static sl_solver *create_solver(const char *text, const char *store, uint64_t seed)
{
    sl_solver_settings settings = {
        sizeof settings,    .solver = write_test_text_file("solver.prototxt", text),
        .threads = 1,       .train_data = store,
        .test_data = store, .out = test_create_temp_path("run"),
        .seed = seed};
    sl_solver *solver;
    CHECK_OK(sl_solver_create(&settings, &solver, &err));
    return solver;
}

static const float *copy_weights(sl_solver *solver)
{
    size_t bytes = sizeof(float) * 3 * INPUT_VALUES;
    return memcpy(test_alloc(bytes, 1), get_array_data(sl_solver_network(solver), "ip", 0), bytes);
}

static void check_same_weights(sl_solver *solver, const float *expected)
{
    assert_memory_equal(copy_weights(solver), expected, sizeof(float) * 3 * INPUT_VALUES);
}

TEST(a_step_uses_caller_set_inputs_and_weights)
{
    sl_solver *solver = create_solver(REGRESSION, nullptr, 0);
    sl_network *net = sl_solver_network(solver), *test = sl_solver_test_network(solver, 0);
    float *weight = get_array_data(net, "ip", 0), *shared = get_array_data(test, "ip", 0);
    *shared = 3;
    *get_array_data(net, "x", -1) = 1;
    *get_array_data(net, "y", -1) = 1;
    CHECK_OK(sl_solver_train(solver, 1, &err));
    CHECK(sl_solver_iteration(solver) == 1 && *weight == 2.5f && *shared == 2.5f);
    CHECK(*get_array_diff(net, "ip", 0) == 2);
    CHECK(*get_array_data(net, "ip", -1) == 2.5f);
    CHECK(*get_array_data(net, "loss", -1) == 2);

    *weight = 4;
    *get_array_data(test, "x", -1) = 2;
    float loss;
    CHECK_OK(sl_network_forward(test, &loss, &err));
    CHECK(loss == 32 && *shared == 4);
    sl_network_close(test);
    CHECK_FAILS(sl_network_resize_input(net, 0, (int32_t[]){2, 1}, 2, &err), SL_UNSUPPORTED,
                "keep their shapes");
    CHECK_FAILS(sl_solver_train(solver, -2, &err), SL_USAGE, "cannot take -2 steps");
    CHECK(!sl_solver_test_network(solver, 1));
    sl_solver_close(solver);
}

TEST(stepping_and_restoring_match_an_uninterrupted_run)
{
    const char *store = create_test_store((sl_writer_settings){0}, 7), *name;
    double value;
    sl_solver *solver = create_solver(CLASSIFIER, store, 5);
    CHECK(!sl_solver_test_result(solver, 0, 0, &name, &value));
    CHECK_OK(sl_solver_train(solver, SL_TO_MAX_ITER, &err));
    CHECK(sl_solver_test_result(solver, 0, 0, &name, &value) && strcmp(name, "loss") == 0);
    /* The weights start at 0, which gives a loss of ln 3. */
    CHECK(value > 0 && value < 2 * log(3) && fabs(value - log(3)) > 1e-3);
    CHECK(!sl_solver_test_result(solver, 0, 1, &name, &value) &&
          !sl_solver_test_result(solver, 1, 0, &name, &value));
    const float *uninterrupted = copy_weights(solver);
    sl_solver_close(solver);

    solver = create_solver(CLASSIFIER, store, 5);
    CHECK_OK(sl_solver_train(solver, 2, &err));
    CHECK_OK(sl_solver_save(solver, &err));
    const char *weights = sl_solver_saved_weights(solver);
    const char *saved =
        test_format_string("%.*s.solverstate", (int)(strlen(weights) - strlen(".caffemodel")), weights);
    CHECK_OK(sl_network_forward(sl_solver_test_network(solver, 0), nullptr, &err));
    CHECK_OK(sl_solver_train(solver, 4, &err));
    check_same_weights(solver, uninterrupted);
    sl_solver_close(solver);

    solver = create_solver(CLASSIFIER, store, 0);
    CHECK_OK(sl_solver_train(solver, 3, &err));
    CHECK_FAILS(sl_solver_restore(solver, "absent.solverstate", &err), SL_NOT_FOUND, "absent");
    CHECK_OK(sl_solver_restore(solver, saved, &err));
    assert_int_equal(sl_solver_iteration(solver), 2);
    CHECK_OK(sl_solver_train(solver, 4, &err));
    check_same_weights(solver, uninterrupted);
    sl_solver_close(solver);
}

TEST(memory_data_from_the_caller_is_validated)
{
    sl_solver *solver = create_solver(
        SETTINGS "test_iter: 1 test_interval: 1 net_param {"
                 "layer { type: 'MemoryData' top: 'x' top: 'y' memory_data_param { batch_size: 1 "
                 "channels: 1 height: 1 width: 1 } }"
                 "layer { name: 'ip' type: 'InnerProduct' bottom: 'x' top: 'ip' inner_product_param { "
                 "num_output: 2 } }"
                 "layer { type: 'SoftmaxWithLoss' bottom: 'ip' bottom: 'y' top: 'loss' } }",
        nullptr, 0);
    sl_network *net = sl_solver_network(solver);
    *get_array_data(net, "y", -1) = 2;
    CHECK_FAILS(sl_solver_train(solver, 1, &err), SL_INVALID, "give labels from 0 to 1");
    *get_array_data(net, "y", -1) = 1;
    *get_array_data(net, "x", -1) = NAN;
    CHECK_FAILS(sl_solver_train(solver, 1, &err), SL_DIVERGED, "that the program gave");
    *get_array_data(net, "x", -1) = 1;
    CHECK_OK(sl_solver_train(solver, SL_TO_MAX_ITER, &err));
    CHECK(get_array_data(net, "ip", 0)[1] > 0 && *get_array_data(net, "loss", -1) < 0.5f);
    sl_solver_close(solver);
}

typedef struct progress_state {
    int stop;
    uint64_t done, total;
} progress_state;

static int record_progress(void *context, const char *task, uint64_t done, uint64_t total)
{
    assert_string_equal(task, "Training");
    progress_state *progress = context;
    progress->done = done;
    progress->total = total;
    return progress->stop;
}

static void append_log_line(void *log, const char *line)
{
    (void)sl_buffer_printf(log, &(sl_error){0}, "%s\n", line);
}

TEST(callbacks_receive_log_and_progress_and_can_cancel)
{
    progress_state progress = {0};
    sl_buffer log = {0};
    sl_set_log_sink(append_log_line, &log);
    sl_set_progress_callback(record_progress, &progress);
    sl_solver *solver = create_solver(CLASSIFIER, create_test_store((sl_writer_settings){0}, 7), 0);
    CHECK_OK(sl_solver_train(solver, 2, &err));
    CHECK(progress.done == 2 && progress.total == 2);
    progress.stop = 1;
    CHECK_FAILS(sl_solver_train(solver, SL_TO_MAX_ITER, &err), SL_INTERRUPTED, "s_iter_2.solverstate");
    CHECK_OK(sl_network_forward(sl_solver_network(solver), nullptr, &err));
    progress.stop = 0;
    CHECK_OK(sl_solver_train(solver, SL_TO_MAX_ITER, &err));
    CHECK(progress.done == 4 && progress.total == 4 && sl_solver_iteration(solver) == 6);
    sl_solver_close(solver);
    sl_set_progress_callback(nullptr, nullptr);
    sl_set_log_sink(nullptr, nullptr);
    CHECK(strstr((const char *)log.data, "\nOptimization Done.\n"));
    sl_buffer_free(&log);
}

TEST(bad_settings_are_errors)
{
    sl_solver *solver;
    CHECK_FAILS(sl_solver_create(nullptr, &solver, &err), SL_USAGE, "needs its prototxt");
    sl_solver_settings settings = {sizeof settings,
                                   .solver = write_test_text_file("solver.prototxt", CLASSIFIER)};
    CHECK_FAILS(sl_solver_create(&settings, &solver, &err), SL_NOT_FOUND, "source");
    settings.threads = -1;
    CHECK_FAILS(sl_solver_create(&settings, &solver, &err), SL_USAGE, "threads must be");
}

TEST(precision_is_validated_unless_the_struct_predates_it)
{
    sl_solver *solver;
    sl_solver_settings settings = {sizeof settings,
                                   .solver = write_test_text_file("solver.prototxt", REGRESSION),
                                   .out = test_create_temp_path("run"), .precision = "tf32"};
    CHECK_FAILS(sl_solver_create(&settings, &solver, &err), SL_USAGE, "tf32 needs a GPU");
    /* The earlier struct's size includes its tail padding, which the new field must not overlap. */
    settings.size = SL_ROUND_UP(offsetof(sl_solver_settings, no_shuffle) + 1, alignof(sl_solver_settings));
    CHECK(settings.size <= offsetof(sl_solver_settings, precision));
    CHECK_OK(sl_solver_create(&settings, &solver, &err));
    sl_solver_close(solver);
}

TEST_MAIN(cmocka_unit_test(precision_is_validated_unless_the_struct_predates_it),
          cmocka_unit_test(a_step_uses_caller_set_inputs_and_weights),
          cmocka_unit_test(memory_data_from_the_caller_is_validated),
          cmocka_unit_test(stepping_and_restoring_match_an_uninterrupted_run),
          cmocka_unit_test(callbacks_receive_log_and_progress_and_can_cancel),
          cmocka_unit_test(bad_settings_are_errors))
