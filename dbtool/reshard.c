#include "dbtool/commands.h"
#include "dbtool/shared/output.h"

typedef struct reshard_job {
    output_options options;
    input_store input;
    output_store output;
} reshard_job;

static sl_status copy_record(void *output, const input_record *record, sl_error *err)
{
    return output_add(output, &record->info, record->value, err);
}

static sl_status copy_store(void *context, const sl_staging *staging, sl_error *err)
{
    reshard_job *job = context;
    SL_TRY(output_create(staging->content.text, &job->input.summary, sl_store_get_manifest(job->input.store),
                         &job->options, &job->output, err));
    SL_TRY(input_store_read(&job->input, "Copying", copy_record, &job->output, err));
    return output_finish(&job->output, err);
}

sl_status dbtool_reshard(int argc, char **argv, sl_error *err)
{
    reshard_job job = {0};
    const sl_syntax syntax = {
        .usage = "dbtool reshard STORE OUT [options]",
        .description =
            "Copies a store or a bare Caffe database, with the same keys and records, to a new store.",
        .examples = "  dbtool reshard data/voc/train small --shard-size 100MB\n"
                    "  dbtool reshard old_leveldb data/old --backend lmdb --labels labelmap.prototxt\n",
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(parse_with_output_options(syntax, &job.options, &argc, argv, err));
    SL_TRY(input_store_open(argv[0], &job.options.input, &job.input, err));
    sl_status status = run_staged(argv[1], copy_store, &job, err);
    if (status == SL_OK)
        status = output_report(&job.output, argv[1], job.options.json, err);
    output_close(&job.output);
    input_store_close(&job.input);
    return status;
}
