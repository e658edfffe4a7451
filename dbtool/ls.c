#include <inttypes.h>
#include <stdio.h>

#include "common/base/print_escaped.h"
#include "dbtool/commands.h"
#include "dbtool/shared/input.h"

typedef struct list_job {
    int64_t start, limit;
    bool json;
    input_options input;
    const sl_store_summary *summary;
} list_job;

static json_t *create_record_json(const sl_store_summary *summary, const sl_record_info *info)
{
    json_t *boxes = json_array();
    for (size_t i = 0; i < info->box_count; i++) {
        const sl_record_box *box = &info->boxes[i];
        json_t *entry = json_pack("{ss? si so so so so sb}", "name", get_class_name(summary, box->label),
                                  "label", box->label, "xmin", sl_json_create_number(box->xmin), "ymin",
                                  sl_json_create_number(box->ymin), "xmax", sl_json_create_number(box->xmax),
                                  "ymax", sl_json_create_number(box->ymax), "difficult", box->difficult);
        if (json_array_append_new(boxes, entry) != 0) {
            json_decref(boxes);
            return nullptr;
        }
    }
    return json_pack("{so so so* si ss? si si si so}", "key", sl_json_from_bytes(info->key), "source",
                     sl_json_from_bytes(info->source), "id",
                     info->original_id.size ? sl_json_from_bytes(info->original_id) : nullptr, "label",
                     info->label, "name", get_class_name(summary, info->label), "channels",
                     info->shape.channels, "width", info->shape.width, "height", info->shape.height, "boxes",
                     boxes);
}

/* Prints the record's class, or that of each of its boxes. */
static void print_classes(const sl_store_summary *summary, const sl_record_info *info)
{
    for (size_t i = 0; i < SL_MAX(info->box_count, 1); i++) {
        const char *name = get_class_name(summary, info->box_count ? info->boxes[i].label : info->label);
        if (i)
            putchar(',');
        if (name)
            sl_print_escaped_string(name);
        else if (info->box_count)
            printf("%" PRId32, info->boxes[i].label);
    }
}

/* JSON is streamed a record at a time, since a store can have millions. */
static sl_status print_record(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    const list_job *job = context;
    if (job->json) {
        putchar(record == (uint64_t)job->start ? '[' : ',');
        return sl_json_print(create_record_json(job->summary, info), err);
    }
    printf("%" PRIu64 "\t", record);
    sl_print_escaped_bytes(info->key);
    printf("\t%" PRId32 "\t", info->label);
    print_classes(job->summary, info);
    printf("\t%" PRId32 "x%" PRId32 "x%" PRId32 "\t", info->shape.channels, info->shape.height,
           info->shape.width);
    sl_print_escaped_bytes(info->source);
    putchar('\n');
    return ferror(stdout) ? SL_END : SL_OK; /* The write error is reported at exit. */
}

static sl_status list_records(const input_store *input, list_job *job, sl_error *err)
{
    job->summary = &input->summary;
    uint64_t start = SL_MIN((uint64_t)job->start, job->summary->records);
    uint64_t count = SL_MIN((uint64_t)job->limit, job->summary->records - start);
    SL_TRY(describe_records(input->store, start, count, print_record, job, err));
    if (job->json)
        puts(count ? "]" : "[]");
    return SL_OK;
}

sl_status dbtool_ls(int argc, char **argv, sl_error *err)
{
    list_job job = {.limit = INT64_MAX};
    const sl_option options[] = {
        {"start", "N", "begin at this record (default: 0)", .integer = &job.start, .max = INT64_MAX},
        {"limit", "N", "list at most this many", .integer = &job.limit, .max = INT64_MAX},
        LABELS_OPTION(job.input),
        JSON_OPTION(job.json),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool ls STORE [options]",
        .description =
            "Lists records, with tabs between number, key, label, class, channels x height x width, and "
            "source.\nFor detection, the class is that of each box; --json gives the boxes too.",
        .examples =
            "  dbtool ls data/mnist/test --limit 10\n  dbtool ls data/mnist/test --json > records.json\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    input_store input;
    SL_TRY(input_store_open(argv[0], &job.input, &input, err));
    sl_status status = list_records(&input, &job, err);
    input_store_close(&input);
    return status;
}
