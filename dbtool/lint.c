#include <inttypes.h>
#include <stdio.h>

#include "common/base/print_escaped.h"
#include "dbtool/commands.h"
#include "dbtool/inspect/store_scan.h"

typedef struct lint_job {
    bool json, quick, strict;
    int64_t examples;
    store_scan scan;
    json_t *report;
} lint_job;

static int64_t get_integer_field(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void print_field(const json_t *object, const char *name)
{
    const json_t *text = json_object_get(object, name);
    sl_print_escaped_bytes((sl_bytes){(const uint8_t *)json_string_value(text), json_string_length(text)});
}

static void print_example(const json_t *example)
{
    bool is_record = json_object_get(example, "record");
    const char *id_field = is_record ? "record" : "label", *name = is_record ? "source" : "name";
    printf("  %s %" PRId64, id_field, get_integer_field(example, id_field));
    if (json_string_length(json_object_get(example, name))) {
        fputs(" (", stdout);
        print_field(example, name);
        putchar(')');
    }
    fputs(": ", stdout);
    print_field(example, "detail");
    putchar('\n');
}

static void print_diagnostic(const json_t *diagnostic)
{
    const json_t *examples = json_object_get(diagnostic, "examples");
    int64_t count = get_integer_field(diagnostic, "count"),
            example_count = (int64_t)json_array_size(examples);
    printf("\n%s: %" PRId64 "\n", json_string_value(json_object_get(diagnostic, "title")), count);
    for (int64_t i = 0; i < example_count; i++)
        print_example(json_array_get(examples, (size_t)i));
    if (example_count && count > example_count)
        printf("  and %" PRId64 " more; --examples %" PRId64 " lists all\n", count - example_count, count);
}

static void print_report(const store_scan *scan, const json_t *diagnostics)
{
    printf("Records: %" PRIu64 ", classes: %zu", scan->described_count, scan->classes.count);
    if (scan->detection)
        printf(", boxes: %" PRIu64, scan->box_count);
    puts(scan->read_count ? "" : "; duplicate images were not sought");
    for (size_t i = 0; i < json_array_size(diagnostics); i++)
        print_diagnostic(json_array_get(diagnostics, i));
    if (!json_array_size(diagnostics))
        puts("Nothing looks wrong.");
}

static sl_status run_lint(lint_job *job, int count, char **paths, sl_error *err)
{
    store_scan *scan = &job->scan;
    if (job->quick && count > 1)
        return sl_fail(err, SL_USAGE,
                       "comparing two stores requires reading their images; leave out --quick");
    SL_TRY(sl_store_open(paths[0], &scan->store, err));
    SL_TRY(require_images(scan->store, "lint", err));
    if (count > 1) {
        SL_TRY(sl_store_open(paths[1], &scan->other, err));
        SL_TRY(require_images(scan->other, "lint", err));
    }
    scan->read_budget = job->quick && !sl_store_get_summary(scan->store)->bare ? 0 : UINT64_MAX;
    scan->diagnostics.example_limit = (uint64_t)job->examples;
    SL_TRY(store_scan_run(scan, err));
    job->report = store_scan_to_json(scan);
    if (!job->report)
        return sl_fail_memory(err);
    const json_t *diagnostics = json_object_get(job->report, "findings");
    if (job->json)
        SL_TRY(sl_json_print(json_incref(job->report), err));
    else
        print_report(scan, diagnostics);
    if (job->strict && json_array_size(diagnostics))
        return sl_fail(err, SL_INVALID, "%s has diagnostics, which --strict does not allow", paths[0]);
    return SL_OK;
}

sl_status dbtool_lint(int argc, char **argv, sl_error *err)
{
    lint_job job = {.examples = 5};
    const sl_option options[] = {
        {"examples", "N", "list this many examples of each diagnostic (default 5)", .integer = &job.examples},
        {"quick", .help = "use only the index, and so do not look for duplicate images", .flag = &job.quick},
        {"strict", .help = "exit with status 1 if anything is found", .flag = &job.strict},
        JSON_OPTION(job.json),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool lint STORE [OTHER] [options]",
        .description =
            "Checks for data that harms training: unbalanced classes, odd sizes, tiny and repeated "
            "boxes, and\n"
            "duplicate images. With OTHER, also for images of STORE that are in OTHER too.",
        .examples = "  dbtool lint data/voc/trainval\n  dbtool lint data/voc/test data/voc/trainval --json\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 2,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    sl_status status = run_lint(&job, argc, argv, err);
    json_decref(job.report);
    store_scan_free(&job.scan);
    sl_store_close(job.scan.store);
    sl_store_close(job.scan.other);
    return status;
}
