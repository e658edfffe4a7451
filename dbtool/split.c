#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/base/random.h"
#include "dbtool/commands.h"
#include "dbtool/shared/file_names.h"
#include "dbtool/shared/output.h"

enum { MAX_PARTS = 32 };

typedef struct split_part {
    const char *name;
    double ratio;
    double remainder; /* The accumulated rounding error, in records. */
    uint64_t record_count;
    output_store output;
} split_part;

/* Stratified random split. A stratum is the records of one class; in detection, those with the same rarest
 * class. */
typedef struct split_job {
    output_options options;
    int64_t seed;
    input_store input;
    split_part *parts;
    size_t part_count;
    sl_manifest strata;      /* Counts them as labels. */
    uint64_t *quotas, *seen; /* Indexed by [stratum][part], and by stratum. */
    sl_arena arena;
} split_job;

static sl_status parse_part(split_job *job, const char *text, size_t length, sl_error *err)
{
    char *name = sl_arena_strndup(&job->arena, text, length), *end = nullptr;
    if (!name)
        return sl_fail_memory(err);
    char *equals = strchr(name, '=');
    double ratio = equals ? strtod(equals + 1, &end) : 0;
    if (!(ratio > 0 && ratio < 1e15) || (*end && strcmp(end, "%") != 0))
        return sl_fail(err, SL_USAGE, "'%s' is not a name and a ratio; write --parts train=0.8,val=0.2",
                       name);
    *equals = 0;
    name += strspn(name, " ");
    if (!is_portable_name(name))
        return sl_fail(err, SL_USAGE, "'%s' is not a valid directory name; choose another name for the part",
                       name);
    for (size_t i = 0; i < job->part_count; i++)
        if (sl_equals_ignore_case(job->parts[i].name, name))
            return sl_fail(err, SL_USAGE, "two parts are named '%s'; rename one", name);
    if (job->part_count == MAX_PARTS)
        return sl_fail(err, SL_USAGE, "there can be at most %d parts", MAX_PARTS);
    job->parts[job->part_count].name = name;
    job->parts[job->part_count++].ratio = ratio;
    return SL_OK;
}

static sl_status parse_parts(split_job *job, const char *text, sl_error *err)
{
    job->parts = sl_arena_alloc(&job->arena, MAX_PARTS, sizeof *job->parts);
    if (!job->parts)
        return sl_fail_memory(err);
    double total = 0;
    do {
        size_t length = strcspn(text, ",");
        SL_TRY(parse_part(job, text, length, err));
        total += job->parts[job->part_count - 1].ratio;
        text += length;
    } while (*text++);
    if (job->part_count < 2)
        return sl_fail(err, SL_USAGE, "name at least two parts, as in --parts train=0.8,val=0.2");
    for (size_t i = 0; i < job->part_count; i++)
        job->parts[i].ratio /= total;
    return SL_OK;
}

static int32_t get_stratum(const split_job *job, const sl_record_info *info)
{
    const sl_store_summary *summary = &job->input.summary;
    size_t rarest = summary->label_count;
    for (size_t i = 0; i < info->box_count; i++) {
        size_t index = find_label_index(summary, info->boxes[i].label);
        if (index < summary->label_count &&
            (rarest == summary->label_count || summary->labels[index].count < summary->labels[rarest].count ||
             (summary->labels[index].count == summary->labels[rarest].count && index < rarest)))
            rarest = index;
    }
    return rarest < summary->label_count ? summary->labels[rarest].label : info->label;
}

static sl_status count_stratum(void *context, uint64_t, const sl_record_info *info, sl_error *err)
{
    split_job *job = context;
    SL_TRY(stop_if_interrupted(err));
    return sl_manifest_count_record(&job->strata, &(sl_record_info){.label = get_stratum(job, info)}, err);
}

/* Largest remainder method: each part gets its ratio to within one record. Remainders accumulate across
 * strata, so the totals are right even if every stratum is tiny. */
static void allocate_quotas(split_job *job, uint64_t count, uint64_t *quotas)
{
    uint64_t remaining = count;
    bool is_rounded_up[MAX_PARTS] = {0};
    for (size_t i = 0; i < job->part_count; i++) {
        double exact = job->parts[i].ratio * (double)count;
        quotas[i] = SL_MIN((uint64_t)floor(exact + 1e-9), remaining);
        job->parts[i].remainder += exact - (double)quotas[i];
        is_rounded_up[i] = exact - (double)quotas[i] < 1e-9;
        remaining -= quotas[i];
    }
    for (; remaining; remaining--) {
        size_t best = 0;
        for (size_t i = 1; i < job->part_count; i++)
            if (!is_rounded_up[i] &&
                (is_rounded_up[best] || job->parts[i].remainder > job->parts[best].remainder))
                best = i;
        is_rounded_up[best] = true;
        job->parts[best].remainder--;
        quotas[best]++;
    }
    for (size_t i = 0; i < job->part_count; i++)
        job->parts[i].record_count += quotas[i];
}

static sl_status plan_split(split_job *job, sl_error *err)
{
    SL_TRY(input_count_labels(&job->input, err));
    uint64_t records = job->input.summary.records;
    SL_TRY(describe_records(job->input.store, 0, records, count_stratum, job, err));
    size_t count = job->strata.summary.label_count;
    job->quotas = sl_arena_alloc(&job->arena, count * job->part_count, sizeof *job->quotas);
    job->seen = sl_arena_alloc(&job->arena, count, sizeof *job->seen);
    if (!job->quotas || !job->seen)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        size_t stratum = sl_random_permute_index((uint64_t)job->seed, i, count);
        allocate_quotas(job, job->strata.labels[stratum].count, job->quotas + stratum * job->part_count);
    }
    for (size_t i = 0; i < job->part_count; i++)
        if (!job->parts[i].record_count)
            return sl_fail(err, SL_INVALID,
                           "%s: none of its %" PRIu64 " records would go to '%s'; raise that ratio",
                           sl_store_get_path(job->input.store), records, job->parts[i].name);
    return SL_OK;
}

static sl_status assign_record(void *context, const input_record *record, sl_error *err)
{
    split_job *job = context;
    size_t stratum = find_label_index(&job->strata.summary, get_stratum(job, &record->info));
    if (stratum == job->strata.summary.label_count || job->seen[stratum] == job->strata.labels[stratum].count)
        return sl_fail(err, SL_IO, "it changed while it was read; stop the program that writes it");
    uint64_t position = sl_random_permute_index(sl_random_hash((uint64_t)job->seed, stratum),
                                                job->seen[stratum]++, job->strata.labels[stratum].count);
    const uint64_t *quotas = job->quotas + stratum * job->part_count;
    size_t part_index = 0;
    while (position >= quotas[part_index])
        position -= quotas[part_index++];
    return output_add(&job->parts[part_index].output, &record->info, record->value, err);
}

static sl_status write_parts(void *context, const sl_staging *staging, sl_error *err)
{
    split_job *job = context;
    SL_TRY(plan_split(job, err));
    SL_TRY(sl_directory_create(staging->content.text, err));
    for (size_t i = 0; i < job->part_count; i++) {
        sl_path path;
        SL_TRY(sl_path_join(&path, staging->content.text, job->parts[i].name, err));
        SL_TRY(output_create(path.text, &job->input.summary, sl_store_get_manifest(job->input.store),
                             &job->options, &job->parts[i].output, err));
    }
    SL_TRY(input_store_read(&job->input, "Splitting", assign_record, job, err));
    for (size_t i = 0; i < job->part_count; i++)
        SL_TRY(output_finish(&job->parts[i].output, err));
    return SL_OK;
}

static sl_status print_report(const split_job *job, const char *output_path, sl_error *err)
{
    json_t *parts = json_object();
    sl_status status = SL_OK;
    for (const split_part *part = job->parts; part < job->parts + job->part_count && status == SL_OK;
         part++) {
        sl_path path;
        status = sl_path_join(&path, output_path, part->name, err);
        if (status == SL_OK && !job->options.json)
            output_print(&part->output, path.text);
        else if (status == SL_OK &&
                 json_object_set_new(parts, part->name, output_to_json(&part->output, path.text)))
            status = sl_fail_memory(err);
    }
    if (status == SL_OK && job->options.json)
        status = sl_json_print(json_pack("{sI sO}", "seed", (json_int_t)job->seed, "parts", parts), err);
    json_decref(parts);
    return status;
}

sl_status dbtool_split(int argc, char **argv, sl_error *err)
{
    split_job job = {0};
    const char *parts = "train=0.8,val=0.2";
    const sl_option options[] = {
        {"parts", "LIST", "names and relative sizes (default: train=0.8,val=0.2)", .text = &parts},
        {"seed", "N", "the random seed (default: 0)", .integer = &job.seed, .max = INT64_MAX},
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool split STORE OUT [options]",
        .description =
            "Splits a store's records at random into the stores OUT/NAME, each with the same mix of "
            "classes.\n"
            "An image with boxes counts under its rarest class.",
        .examples = "  dbtool split data/all data/pets\n"
                    "  dbtool split data/all data/pets --parts train=70,val=15,test=15 --seed 7\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(parse_with_output_options(syntax, &job.options, &argc, argv, err));
    sl_status status = parse_parts(&job, parts, err);
    if (status == SL_OK)
        status = input_store_open(argv[0], &job.options.input, &job.input, err);
    if (status == SL_OK)
        status = run_staged(argv[1], write_parts, &job, err);
    if (status == SL_OK)
        status = print_report(&job, argv[1], err);
    for (size_t i = 0; i < job.part_count; i++)
        output_close(&job.parts[i].output);
    input_store_close(&job.input);
    sl_manifest_free(&job.strata);
    sl_arena_free(&job.arena);
    return status;
}
