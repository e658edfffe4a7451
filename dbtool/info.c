#include <inttypes.h>
#include <stdio.h>

#include "common/base/files.h"
#include "common/base/print_escaped.h"
#include "dbtool/commands.h"
#include "dbtool/shared/input.h"

enum { MAX_LINES = 100 };

static sl_status add_file_size(const char *directory, const char *name, uint64_t *total, sl_error *err)
{
    sl_path path;
    sl_file *file;
    uint64_t size = 0;
    SL_TRY(sl_path_join(&path, directory, name, err));
    SL_TRY(sl_file_open(path.text, &file, err));
    sl_status status = sl_file_get_size(file, &size, err);
    sl_file_close(file);
    *total += size;
    return status;
}

/* Lock files contain no data, and may not be readable while they are locked. */
static sl_status sum_file_sizes(const char *directory, uint64_t *total, sl_error *err)
{
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(directory, &listing, err));
    sl_status status = SL_OK;
    for (const sl_directory_entry *entry = listing.entries;
         entry < listing.entries + listing.count && status == SL_OK; entry++)
        if (entry->kind == SL_FILE && !sl_equals_ignore_case(entry->name, "lock") &&
            !sl_equals_ignore_case(entry->name, "lock.mdb"))
            status = add_file_size(directory, entry->name, total, err);
    sl_directory_listing_free(&listing);
    return status;
}

/* Computes the manifest that a bare database would have, as a store of one shard. */
static sl_status scan_bare_database(input_store *input, sl_manifest *manifest, sl_error *err)
{
    sl_store *store = input->store;
    SL_TRY(input_count_labels(input, err));
    manifest->summary = input->summary;
    sl_shard_entry shard = {.records = sl_store_count_records(store)};
    SL_TRY(sum_file_sizes(sl_store_get_path(store), &shard.digest.bytes, err));
    return sl_manifest_add_shard(manifest, &shard, err);
}

static sl_short_text get_shard_name(const sl_manifest *manifest, size_t shard)
{
    return manifest->summary.bare ? (sl_short_text){"."} : sl_shard_format_name(shard);
}

static json_t *create_info_json(const sl_manifest *manifest)
{
    const sl_store_summary *summary = &manifest->summary;
    json_t *info = sl_manifest_to_json(manifest);
    if (!summary->bare)
        return info;
    json_t *shard = json_array_get(json_object_get(info, "shards"), 0);
    json_t *shards = json_pack("[{ss sO sO}]", "path", get_shard_name(manifest, 0).text, "records",
                               json_object_get(shard, "records"), "bytes", json_object_get(shard, "bytes"));
    json_object_del(info, "version");
    json_object_del(info, "shard_size");
    if (json_object_set_new(info, "shards", shards) == 0 &&
        json_object_set_new(info, "format", json_string("caffe")) == 0)
        return info;
    json_decref(info);
    return nullptr;
}

static void print_omitted_count(size_t count)
{
    if (count > MAX_LINES)
        printf("  ... and %zu more, which --json lists\n", count - MAX_LINES);
}

static void print_sequences(const sl_store_summary *summary)
{
    printf("Tokens:  %" PRIu64 " %s, %.1f in a record on average\n", summary->tokens,
           sl_token_unit_get_name(summary->sequences), (double)summary->tokens / (double)summary->records);
    printf("Classes: a vocabulary of %zu, which --json lists\n", summary->class_count);
}

static void print_images(const sl_store_summary *summary)
{
    if (summary->kind == SL_RECORD_ANNOTATED_DATUM)
        printf("Boxes:   %" PRIu64 "\n", summary->boxes);
    if (summary->shape.channels)
        printf("Images:  %" PRId32 " x %" PRId32 " x %" PRId32 " (channels x height x width)\n",
               summary->shape.channels, summary->shape.height, summary->shape.width);
    printf("Classes: %zu named, %zu in use\n", summary->class_count, summary->label_count);
    for (size_t i = 0; i < SL_MIN(summary->label_count, MAX_LINES); i++) {
        const char *name = get_class_name(summary, summary->labels[i].label);
        printf("  %11" PRId32 " %10" PRIu64 " %s  ", summary->labels[i].label, summary->labels[i].count,
               summary->boxes ? "boxes" : "records");
        sl_print_escaped_string(name);
        putchar('\n');
    }
    print_omitted_count(summary->label_count);
}

static void print_info(const char *path, const sl_manifest *manifest)
{
    const sl_store_summary *summary = &manifest->summary;
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->shard_count; i++)
        bytes += manifest->shards[i].digest.bytes;
    printf("Store:   %s (%s%s)\n", path, summary->bare ? "a bare Caffe " : "", summary->backend);
    printf("Records: %" PRIu64 " (%s)\n", summary->records, sl_record_kind_get_name(summary->kind));
    (summary->sequences ? print_sequences : print_images)(summary);
    printf("Shards:  %zu, %s in all\n", manifest->shard_count, sl_format_size(bytes).text);
    for (size_t i = 0; i < SL_MIN(manifest->shard_count, MAX_LINES); i++)
        printf("  %11s %10" PRIu64 " records  %s\n", get_shard_name(manifest, i).text,
               manifest->shards[i].records, sl_format_size(manifest->shards[i].digest.bytes).text);
    print_omitted_count(manifest->shard_count);
}

static sl_status show_info(input_store *input, bool json, sl_error *err)
{
    const sl_manifest *manifest = sl_store_get_manifest(input->store);
    sl_manifest scanned = {.backend = manifest->backend};
    sl_status status = SL_OK;
    if (manifest->summary.bare) {
        status = scan_bare_database(input, &scanned, err);
        manifest = &scanned;
    }
    sl_manifest with_names = *manifest;
    with_names.summary.class_names = input->summary.class_names;
    with_names.summary.class_count = input->summary.class_count;
    if (status == SL_OK && json)
        status = sl_json_print(create_info_json(&with_names), err);
    else if (status == SL_OK)
        print_info(sl_store_get_path(input->store), &with_names);
    sl_manifest_free(&scanned);
    return status;
}

sl_status dbtool_info(int argc, char **argv, sl_error *err)
{
    bool json = false;
    input_options input_settings = {0};
    const sl_syntax syntax = {
        .usage = "dbtool info STORE [options]",
        .description =
            "Shows a store's size, classes and shards, from its manifest. A bare Caffe database is "
            "scanned in full.",
        .examples = "  dbtool info data/mnist/train\n  dbtool info examples/mnist/mnist_test_lmdb --json\n",
        .options = (const sl_option[]){LABELS_OPTION(input_settings), JSON_OPTION(json), {0}},
        .min_operands = 1,
        .max_operands = 1,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    input_store input;
    SL_TRY(input_store_open(argv[0], &input_settings, &input, err));
    sl_status status = show_info(&input, json, err);
    input_store_close(&input);
    return status;
}
