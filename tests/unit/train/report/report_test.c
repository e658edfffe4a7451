/* What the commands cannot reach in a short test: very long runs, very many classes, and stepping. */
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "tests/support/test.h"
#include "train/report/files.h"
#include "train/runtime/device.h"
#include "train/solver/solver.h"

static const char *read_text(const char *directory, const char *name)
{
    sl_buffer content = {0};
    CHECK_OK(sl_read_file(test_format_string("%s/%s", directory, name), 1 << 20, &content, &err));
    char *text = memcpy(test_alloc(content.size + 1, 1), content.data, content.size);
    sl_buffer_free(&content);
    return text;
}

static sl_run create_run(void)
{
    sl_run run = {.name = "run", .settings = "", .unit = "images"};
    CHECK_OK(sl_metrics_init(&run.metrics, run.unit, &err));
    return run;
}

static void record_loss(sl_run *run, int iteration, double loss)
{
    double *row;
    CHECK_OK(sl_metrics_open_row(&run->metrics, iteration, &row, &err));
    row[SL_METRIC_LOSS] = loss;
}

TEST(downsampling_a_million_rows_preserves_a_spike)
{
    sl_run run = create_run();
    for (int i = 0; i < 1000000; i++)
        record_loss(&run, i, i == 654321 ? 777.5 : 1.0 / (1 + i));
    const char *directory = test_create_temp_path("long");
    CHECK_OK(sl_make_directories(directory, &err));
    CHECK_OK(sl_run_write_page(&run, test_format_string("%s/page", directory), &err));
    const char *page = read_text(directory, "page");
    CHECK(strlen(page) < 60000 && strstr(page, ",777.5]") && strstr(page, "[999999,"));
    sl_metrics_free(&run.metrics);
}

TEST(rows_are_appended_unless_the_file_or_a_written_row_changed)
{
    const char *output_directory = test_create_temp_path("out"),
               *header = "iteration,epoch,seconds,images_per_second,lr,loss\n";
    sl_run run = create_run();
    sl_report_files *files = test_alloc(1, sizeof *files);
    CHECK_OK(sl_report_files_open(files, &run, output_directory, "unused", nullptr, &err));
    for (int i = 0; i < 2; i++) {
        record_loss(&run, i, 5);
        sl_report_files_update(files, &run, SL_AFTER_SNAPSHOT);
    }
    assert_string_equal(read_text(output_directory, "metrics.csv"),
                        test_format_string("%s0,,,,,5\n1,,,,,5\n", header));
    record_loss(&run, 1, 6);
    sl_report_files_update(files, &run, SL_AFTER_SNAPSHOT);
    assert_string_equal(read_text(output_directory, "metrics.csv"),
                        test_format_string("%s0,,,,,5\n1,,,,,6\n", header));
    CHECK_OK(sl_write_file(files->csv.path.text, (sl_bytes){(const uint8_t *)"a;b", 3}, &err));
    record_loss(&run, 2, 7);
    sl_report_files_update(files, &run, SL_AFTER_SNAPSHOT);
    assert_string_equal(read_text(output_directory, "metrics.csv"),
                        test_format_string("%s0,,,,,5\n1,,,,,6\n2,,,,,7\n", header));
    sl_report_files_close(files);
    sl_metrics_free(&run.metrics);
}

TEST(an_expensive_file_is_throttled_even_after_new_results)
{
    const char *output_directory = test_create_temp_path("out");
    sl_run run = create_run();
    sl_report_files *files = test_alloc(1, sizeof *files);
    CHECK_OK(sl_report_files_open(files, &run, output_directory, "unused", nullptr, &err));
    files->page.write_seconds = 60;
    sl_report_files_update(files, &run, SL_AFTER_RESULTS);
    CHECK(sl_file_get_kind(files->csv.path.text) == SL_FILE);
    CHECK(sl_file_get_kind(files->page.path.text) == SL_ABSENT);
    sl_report_files_update(files, &run, SL_AT_END);
    CHECK(sl_file_get_kind(files->page.path.text) == SL_FILE);
    sl_report_files_close(files);
    sl_metrics_free(&run.metrics);
}

TEST(a_large_confusion_matrix_keeps_the_most_frequent_errors)
{
    enum { CLASS_COUNT = 2000, SAMPLES_PER_CLASS = 30 };
    sl_confusion confusion = {0};
    for (int32_t i = 0; i < CLASS_COUNT * SAMPLES_PER_CLASS; i++) {
        int32_t label = i % CLASS_COUNT, sample = i / CLASS_COUNT;
        int32_t prediction = sample == 0                    ? (label + 1) % CLASS_COUNT
                             : label == 1500 && sample < 10 ? 900
                                                            : label;
        CHECK_OK(sl_confusion_add(&confusion, (sl_confusion_cell){label, prediction, 1}, &err));
    }
    CHECK(confusion.capacity < CLASS_COUNT * SAMPLES_PER_CLASS / 2);
    sl_confusion_sort(&confusion);
    sl_confusion_matrix matrix;
    sl_confusion_build_matrix(&confusion, CLASS_COUNT, &matrix);
    size_t last = SL_MAX_MATRIX_CLASSES - 1;
    CHECK(matrix.size == SL_MAX_MATRIX_CLASSES && matrix.labels[last - 1] == 900 &&
          matrix.labels[last] == 1500);
    CHECK(matrix.counts[last][last - 1] == 9 && matrix.counts[last][last] == 20);
    CHECK(matrix.counts[last][last + 1] == 1);
    CHECK(matrix.total == CLASS_COUNT * SAMPLES_PER_CLASS &&
          matrix.correct == CLASS_COUNT * (SAMPLES_PER_CLASS - 1) - 9);
    free(confusion.cells);
}

TEST(a_stepped_solver_keeps_its_report_through_a_restore)
{
    static const char text[] =
        "base_lr: 0.1 lr_policy: 'fixed' max_iter: 100 solver_mode: CPU net_param {\n"
        "layer { name: 'in' type: 'DummyData' top: 'x' top: 'y' dummy_data_param { shape { dim: [2, 1] } } "
        "}\n"
        "layer { name: 'fit' type: 'InnerProduct' bottom: 'x' top: 'fit' inner_product_param { num_output: 1 "
        "} }\n"
        "layer { name: 'loss' type: 'EuclideanLoss' bottom: 'fit' bottom: 'y' top: 'loss' } }";
    sl_solver_options options = {.path = test_write_file("solver.prototxt", text, strlen(text)),
                                 .output_directory = test_create_temp_path("out"),
                                 .device = {.gpu = SL_NO_GPU, .threads = 1}};
    sl_solver *solver;
    CHECK_OK(sl_solver_open(&options, &solver, &err));
    CHECK_OK(sl_solver_step(solver, 2, &err));
    CHECK(strstr(read_text(options.output_directory, "report.html"), "\"state\":\"Training\""));
    CHECK_OK(sl_solver_write_snapshot(solver, &err));
    CHECK_OK(sl_solver_step(solver, 20, &err));
    CHECK_OK(sl_solver_resume(
        solver, test_format_string("%s/solver_iter_2.solverstate", options.output_directory), &err));
    for (int i = 0; i < 5; i++)
        CHECK_OK(sl_solver_step(solver, 1, &err));
    sl_solver_free(solver);
    CHECK(strstr(read_text(options.output_directory, "report.html"), "\"state\":\"Stopped\""));
    CHECK(strstr(read_text(options.output_directory, "metrics-old-1.csv"), "\n21,"));
    const char *rows = read_text(options.output_directory, "metrics.csv");
    for (int i = 0; i < 8; i++)
        CHECK((strstr(rows, test_format_string("\n%d,", i)) != nullptr) == (i < 7));
}

TEST_MAIN(cmocka_unit_test(downsampling_a_million_rows_preserves_a_spike),
          cmocka_unit_test(rows_are_appended_unless_the_file_or_a_written_row_changed),
          cmocka_unit_test(an_expensive_file_is_throttled_even_after_new_results),
          cmocka_unit_test(a_large_confusion_matrix_keeps_the_most_frequent_errors),
          cmocka_unit_test(a_stepped_solver_keeps_its_report_through_a_restore))
