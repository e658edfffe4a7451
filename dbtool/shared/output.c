#include "dbtool/shared/output.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/platform/process.h"

sl_status run_staged(const char *output_path, staged_action *action, void *context, sl_error *err)
{
    sl_install_interrupt_handler();
    sl_staging staging;
    SL_TRY(sl_staging_begin(output_path, &staging, err));
    sl_status status = action(context, &staging, err);
    if (status == SL_OK)
        status = sl_staging_commit(&staging, err);
    sl_staging_end(&staging);
    return status;
}

sl_status stop_if_interrupted(sl_error *err)
{
    return sl_is_interrupted() ? sl_fail(err, SL_INTERRUPTED, "interrupted; nothing was written") : SL_OK;
}

sl_status parse_with_output_options(sl_syntax syntax, output_options *options, int *argc, char **argv,
                                    sl_error *err)
{
    const sl_option shared[] = {
        {"backend", "NAME", "the shards' database backend (default: the input's)", .text = &options->backend,
         .choices = SL_STORE_BACKENDS},
        {"shard-size", "SIZE", "the maximum size of a shard (default: the input's limit, or 2GB)",
         .size = &options->shard_size},
        LABELS_OPTION(options->input),
        RGB_OPTION(options->input.rgb),
        JSON_OPTION(options->json),
        {0},
    };
    *(syntax.options ? &syntax.shared_options : &syntax.options) = shared;
    SL_TRY(sl_options_parse(&syntax, argc, argv, err));
    if (options->shard_size &&
        (options->shard_size < SL_MIN_SHARD_SIZE || options->shard_size > SL_MAX_SHARD_SIZE))
        return sl_fail(err, SL_USAGE, "--shard-size must be from 16 KiB to just under 4 GiB");
    return SL_OK;
}

sl_status output_create(const char *path, const sl_store_summary *prototype, const sl_manifest *defaults,
                        const output_options *options, output_store *output, sl_error *err)
{
    sl_store_settings settings = {.backend = options->backend ? options->backend : defaults->backend->name,
                                  .shard_size =
                                      options->shard_size ? options->shard_size : defaults->shard_size,
                                  .kind = prototype->kind,
                                  .rgb = prototype->rgb,
                                  .sequences = prototype->sequences,
                                  .class_names = prototype->class_names,
                                  .class_count = prototype->class_count,
                                  .class_ids = prototype->class_ids};
    *output = (output_store){0};
    SL_TRY(sl_path_format(&output->path, err, "%s", path));
    return sl_store_create(path, &settings, &output->writer, err);
}

static const sl_manifest *get_output_manifest(const output_store *output)
{
    return sl_store_writer_get_manifest(output->writer);
}

sl_status output_add(output_store *output, const sl_record_info *info, sl_bytes value, sl_error *err)
{
    output->detection |=
        get_output_manifest(output)->summary.kind != SL_RECORD_DATUM && (info->box_count || info->label < 0);
    sl_record_info ordered = *info;
    SL_TRY(key_order_next(&output->keys, &ordered.key, err));
    return sl_store_add(output->writer, &ordered, value, err);
}

sl_status output_finish(output_store *output, sl_error *err)
{
    if (output->detection)
        SL_TRY(write_labelmap(output->path.text, &get_output_manifest(output)->summary, err));
    return sl_store_finish(output->writer, err);
}

void output_close(output_store *output)
{
    sl_store_writer_close(output->writer);
    key_order_free(&output->keys);
}

json_t *output_to_json(const output_store *output, const char *path)
{
    const sl_manifest *manifest = get_output_manifest(output);
    return json_pack("{so sI sI sI sI}", "path", sl_json_from_string(path), "records",
                     (json_int_t)manifest->summary.records, "boxes", (json_int_t)manifest->summary.boxes,
                     "shards", (json_int_t)manifest->shard_count, "changed_keys",
                     (json_int_t)output->keys.changed_count);
}

void output_print(const output_store *output, const char *path)
{
    const sl_manifest *manifest = get_output_manifest(output);
    printf("%s: %" PRIu64 " records", path, manifest->summary.records);
    if (output->detection)
        printf(" with %" PRIu64 " boxes", manifest->summary.boxes);
    printf(" in %zu %s shard%s\n", manifest->shard_count, manifest->backend->name,
           manifest->shard_count == 1 ? "" : "s");
    if (output->keys.changed_count)
        printf("%" PRIu64 " keys were changed to keep the records in order.\n", output->keys.changed_count);
}

sl_status output_report(const output_store *output, const char *path, bool json, sl_error *err)
{
    if (json)
        return sl_json_print(output_to_json(output, path), err);
    output_print(output, path);
    return SL_OK;
}

sl_status write_labelmap(const char *directory, const sl_store_summary *summary, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, directory, SL_LABELMAP_FILE, err));
    if (summary->class_count)
        return sl_labelmap_write(path.text, summary->class_names, summary->class_count, err);
    int32_t max_label = summary->label_count ? summary->labels[summary->label_count - 1].label : 0;
    size_t count = (size_t)SL_MIN(SL_MAX(max_label, 0), SL_MAX_LABELS - 1) + 1;
    sl_arena arena = {0};
    const char **names = sl_arena_alloc(&arena, count, sizeof *names);
    bool allocated = names != nullptr;
    for (size_t label = 0; label < count && allocated; label++)
        allocated = (names[label] = label ? sl_arena_printf(&arena, "%zu", label) : "background") != nullptr;
    sl_status status = allocated ? sl_labelmap_write(path.text, names, count, err) : sl_fail_memory(err);
    sl_arena_free(&arena);
    return status;
}
