#include "dbtool/import/input.h"

#include "common/store/checksum.h"
#include "common/store/manifest.h"
#include "common/store/store_files.h"
#include "dbtool/import/siamese.h"
#include "dbtool/shared/records.h"

uint64_t hash_integer(uint64_t hash, uint64_t number)
{
    return sl_checksum_bytes((sl_bytes){(const uint8_t *)&number, sizeof number}, hash);
}

uint64_t hash_string(uint64_t hash, const char *text)
{
    return sl_checksum_bytes((sl_bytes){(const uint8_t *)text, text ? strlen(text) + 1 : 0}, hash);
}

/* Stamps are summed, so their order does not matter. */
static void hash_file_stamp(import_input *input, const char *path)
{
    sl_file_stamp stamp = sl_file_get_stamp(path);
    input->fingerprint += hash_integer(stamp.size, stamp.modified_time);
}

/* Merely reading an LMDB changes its lock file. */
static sl_status hash_database_file(void *context, sl_directory_entry entry, sl_error *err)
{
    import_input *input = context;
    sl_path path;
    SL_TRY(sl_path_join(&path, input->request->source, entry.name, err));
    if (entry.kind == SL_FILE && strcmp(entry.name, "lock.mdb") != 0)
        hash_file_stamp(input, path.text);
    return SL_OK;
}

static sl_source_file make_source_file(const char *path)
{
    return (sl_source_file){.name = sl_path_get_basename(path), .display_name = path, .path = path};
}

static sl_status open_idx_files(import_input *input, sl_error *err)
{
    input->idx_files[0] = make_source_file(input->request->source);
    input->idx_files[1] = make_source_file(input->request->idx_labels);
    const sl_source_file *files[] = {&input->idx_files[0], &input->idx_files[1]};
    input->source.path = input->request->source;
    return sl_dataset_open_idx(&input->source, files, &input->dataset, err);
}

static sl_status open_files(import_input *input, const char *scratch, const sl_store_summary *existing,
                            sl_error *err)
{
    sl_dataset_options options = input->request->dataset;
    options.known_classes = existing ? existing->class_names : nullptr;
    options.known_class_count = existing ? existing->class_count : 0;
    SL_TRY(sl_source_open(input->request->source, scratch, &input->source, err));
    return sl_dataset_open(&input->source, &options, &input->dataset, err);
}

static sl_status open_dataset(import_input *input, const char *scratch, const sl_store_summary *existing,
                              sl_error *err)
{
    const import_request *request = input->request;
    SL_TRY(request->idx_labels ? open_idx_files(input, err) : open_files(input, scratch, existing, err));
    const sl_dataset *dataset = &input->dataset;
    const sl_dataset_format *format = dataset->format;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a successful open sets format. */
    input->format = format->name;
    input->splits = dataset->splits;
    input->split_count = dataset->split_count;
    input->class_names = request->siamese_pairs ? siamese_class_names : dataset->class_names;
    input->class_count = request->siamese_pairs ? SL_COUNT(siamese_class_names) : dataset->class_count;
    input->class_ids = (sl_class_ids){dataset->class_ids, dataset->class_ids ? dataset->class_count : 0};
    if (existing && existing->class_ids.count == input->class_count)
        input->class_ids = existing->class_ids;
    input->kind =
        format->detection || request->transform.annotated ? SL_RECORD_ANNOTATED_DATUM : SL_RECORD_DATUM;
    input->rgb = format->rgb;
    input->sequences = format->sequences;
    input->raw = format->raw || format->sequences;
    input->fingerprint = dataset->fingerprint;
    if (sl_file_get_kind(request->source) == SL_FILE)
        hash_file_stamp(input, request->source);
    for (const sl_split *split = dataset->splits;
         format->raw && split < dataset->splits + dataset->split_count; split++)
        for (size_t i = 0; i < split->file_count; i++)
            if (split->files[i] && !split->files[i]->unpacked)
                hash_file_stamp(input, split->files[i]->path);
    return SL_OK;
}

/* Values are not rewritten, so a class cannot change its label. */
static sl_status load_database_classes(import_input *input, const sl_store_summary *existing, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(input->database);
    const char *labels = input->request->dataset.labels;
    if (labels)
        SL_TRY(sl_dataset_open_classes(labels, &input->dataset, err));
    input->class_names = labels ? input->dataset.class_names : summary->class_names;
    input->class_count = labels ? input->dataset.class_count : summary->class_count;
    input->class_ids = existing ? existing->class_ids : summary->class_ids;
    if (!existing)
        return SL_OK;
    for (size_t i = 0; i < SL_MIN(existing->class_count, input->class_count); i++)
        if (strcmp(existing->class_names[i], input->class_names[i]) != 0)
            return sl_fail(err, SL_INVALID,
                           "%s: its label %zu is '%s', not '%s'; join the two with 'dbtool merge'",
                           input->request->source, i, input->class_names[i], existing->class_names[i]);
    if (existing->class_count > input->class_count) {
        input->class_names = existing->class_names;
        input->class_count = existing->class_count;
    }
    return SL_OK;
}

/* Detects the kind of a bare database from its first readable record. */
static sl_status detect_record_kind(import_input *input, sl_error *err)
{
    sl_buffer value = {0};
    sl_record record = {0};
    sl_status status = SL_INVALID;
    for (uint64_t i = 0; i < sl_store_count_records(input->database) && status != SL_OK; i++)
        status = read_record(input->database, i, &value, &record, err);
    input->kind = record.kind;
    input->raw = !record.datum.encoded;
    sl_record_free(&record);
    sl_buffer_free(&value);
    return status;
}

static sl_status open_database(import_input *input, const sl_store_summary *existing, sl_error *err)
{
    const import_request *request = input->request;
    if (request->dataset.split || request->dataset.images)
        return sl_fail(err, SL_USAGE, "%s: is a database; leave out --split and --images", request->source);
    SL_TRY(sl_store_open(request->source, &input->database, err));
    const sl_manifest *manifest = sl_store_get_manifest(input->database);
    input->format = DATABASE_FORMAT;
    input->database_split = (sl_split){.name = "all", .expected_samples = manifest->summary.records};
    input->splits = &input->database_split;
    input->split_count = 1;
    input->rgb = manifest->summary.rgb;
    input->sequences = manifest->summary.sequences;
    input->fingerprint = manifest->summary.identity;
    for (size_t i = 0; i < manifest->shard_count; i++)
        input->database_split.expected_bytes += manifest->shards[i].digest.bytes;
    /* A bare database's identity does not cover its values, and its file size may be mostly unused memory
     * map. */
    if (manifest->summary.bare)
        SL_TRY(sl_directory_visit(request->source, hash_database_file, input, err));
    SL_TRY(detect_record_kind(input, err));
    return load_database_classes(input, existing, err);
}

static bool is_database_source(const import_request *request)
{
    const char *format = request->dataset.format;
    if (format || request->idx_labels)
        return format && strcmp(format, DATABASE_FORMAT) == 0;
    return sl_is_store(request->source) || sl_store_detect_backend(request->source);
}

sl_status input_open(const import_request *request, const char *scratch, const sl_store_summary *existing,
                     import_input *input, sl_error *err)
{
    *input = (import_input){.request = request};
    SL_TRY(is_database_source(request) ? open_database(input, existing, err)
                                       : open_dataset(input, scratch, existing, err));
    const sl_dataset_options *options = &request->dataset;
    if (input->sequences &&
        (request->transform.encoding || options->images || options->box_frame || options->box_scale))
        return sl_fail(err, SL_USAGE, "%s: holds sequences; leave out the options for images and boxes",
                       request->source);
    if (input->sequences && input->database && options->labels)
        return sl_fail(err, SL_USAGE, "%s: has its vocabulary already; leave out --labels", request->source);
    return SL_OK;
}

void input_close(import_input *input)
{
    sl_store_close(input->database);
    input->database = nullptr;
    sl_dataset_close(&input->dataset);
    sl_source_close(&input->source);
}

typedef struct visitor_adapter {
    import_entry_visitor *visit;
    void *context;
} visitor_adapter;

static sl_status forward_sample(void *context, const sl_sample *sample, sl_error *err)
{
    const visitor_adapter *adapter = context;
    return adapter->visit(adapter->context, &(import_entry){.sample = sample}, err);
}

static sl_status forward_record(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    const visitor_adapter *adapter = context;
    return adapter->visit(adapter->context, &(import_entry){.record = record, .info = info}, err);
}

sl_status input_read(const import_input *input, const sl_split *split, import_entry_visitor *visit,
                     void *context, sl_error *err)
{
    visitor_adapter adapter = {visit, context};
    if (input->database)
        return sl_store_visit(input->database, 0, split->expected_samples, forward_record, &adapter, err);
    if (input->request->siamese_pairs)
        return read_siamese_pairs(&input->dataset, split, forward_sample, &adapter, err);
    return sl_dataset_read(&input->dataset, split, forward_sample, &adapter, err);
}
