/* Reads the binary versions of CIFAR-10 and CIFAR-100: files of records, each a label and three 32x32 planes.
 * CIFAR-100 puts a coarse label before the fine one. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "formats/datasets/class_table.h"

enum { SIDE = 32, CHANNELS = 3, IMAGE_BYTES = CHANNELS * SIDE * SIDE };
enum { STANDARD_BATCH_COUNT = 5, MAX_BATCHES = 1000, COARSE_CLASSES = 20, FINE_CLASSES = 100 };

static const char *const cifar10_names[] = {"airplane", "automobile", "bird",  "cat",  "deer",
                                            "dog",      "frog",       "horse", "ship", "truck"};

static size_t get_label_size(const sl_dataset *dataset)
{
    return dataset->format == &sl_format_cifar100 ? 2 : 1;
}

/* The N of "data_batch_N.bin", or 0. */
static int64_t parse_batch_number(const char *name)
{
    char digits[16];
    int end = 0;
    int64_t number;
    bool matches = sscanf(name, "data_batch_%9[0-9].bin%n", digits, &end) == 1 && end && !name[end];
    return matches && sl_parse_integer(digits, &number) ? number : 0;
}

static bool is_cifar10_file_name(const char *name)
{
    return parse_batch_number(name) || strcmp(name, "test_batch.bin") == 0;
}

static bool is_cifar100_file_name(const char *name)
{
    return strcmp(name, "train.bin") == 0 || strcmp(name, "test.bin") == 0;
}

static sl_status add_single_file(sl_dataset *dataset, const char *split, const char *name, sl_error *err)
{
    const sl_source_file *file;
    SL_TRY(sl_source_find(dataset->source, name, &file, err));
    return file ? sl_dataset_add_split(dataset, split, &file, 1, err) : SL_OK;
}

/* A missing batch leaves a NULL entry. */
static sl_status add_batches(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    const sl_source_file *batches[MAX_BATCHES] = {0};
    int64_t count = 0;
    for (size_t i = 0; i < source->count; i++) {
        int64_t number = parse_batch_number(sl_source_get_canonical_name(&source->files[i]).text);
        if (number > MAX_BATCHES)
            return sl_fail(err, SL_INVALID, "%s: batches are numbered up to %d; concatenate some",
                           source->files[i].display_name, MAX_BATCHES);
        if (number)
            SL_TRY(sl_source_select_preferred(source, &source->files[i], &batches[number - 1], err));
        count = SL_MAX(count, number);
    }
    return count ? sl_dataset_add_split(dataset, "train", batches, (size_t)count, err) : SL_OK;
}

static sl_status find_cifar_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source_file *explicit_file = dataset->source->explicit_file;
    if (explicit_file) {
        bool is_test = sl_starts_with(sl_source_get_canonical_name(explicit_file).text, "test");
        return sl_dataset_add_split(dataset, is_test ? "test" : "train", &explicit_file, 1, err);
    }
    bool is_cifar10 = dataset->format == &sl_format_cifar10;
    SL_TRY(is_cifar10 ? add_batches(dataset, err) : add_single_file(dataset, "train", "train.bin", err));
    return add_single_file(dataset, "test", is_cifar10 ? "test_batch.bin" : "test.bin", err);
}

static sl_status estimate_split_size(const sl_dataset *dataset, sl_split *split, sl_error *err)
{
    const sl_source *source = dataset->source;
    for (size_t i = 0; i < split->file_count; i++) {
        if (!split->files[i])
            return sl_fail(err, SL_NOT_FOUND, "%s: data_batch_%zu.bin is missing; download the dataset again",
                           source->path, i + 1);
        sl_stream *stream;
        SL_TRY(sl_stream_open(split->files[i], &stream, err));
        split->expected_samples +=
            sl_stream_get_expected_size(stream) / (get_label_size(dataset) + IMAGE_BYTES);
        sl_stream_close(stream);
    }
    if (!source->explicit_file && split->file_count < STANDARD_BATCH_COUNT &&
        parse_batch_number(sl_source_get_canonical_name(split->files[0]).text))
        sl_log("Warning: %s has only %zu of CIFAR-10's %d training batches", source->path, split->file_count,
               STANDARD_BATCH_COUNT);
    split->expected_bytes = split->expected_samples * IMAGE_BYTES;
    return SL_OK;
}

static sl_status load_cifar_metadata(sl_dataset *dataset, sl_error *err)
{
    for (size_t i = 0; i < dataset->split_count; i++)
        SL_TRY(estimate_split_size(dataset, &dataset->splits[i], err));
    if (dataset->options.labels)
        return SL_OK;
    bool is_cifar10 = dataset->format == &sl_format_cifar10, coarse = dataset->options.coarse;
    const char *name = is_cifar10 ? "batches.meta.txt"
                       : coarse   ? "coarse_label_names.txt"
                                  : "fine_label_names.txt";
    const sl_source_file *names;
    SL_TRY(sl_source_find(dataset->source, name, &names, err));
    if (names)
        return sl_classes_read(dataset->classes, names, err);
    if (is_cifar10)
        return sl_classes_assign_names(dataset->classes, cifar10_names, SL_COUNT(cifar10_names), err);
    return sl_classes_assign_names(dataset->classes, nullptr, coarse ? COARSE_CLASSES : FINE_CLASSES, err);
}

static sl_status read_batch_file(const sl_dataset *dataset, const sl_source_file *file, sl_stream *stream,
                                 sl_sample_visitor *visit, void *context, sl_error *err)
{
    size_t label_size = get_label_size(dataset);
    for (sl_sample sample =
             {.source = file->name, .file = file, .channels = CHANNELS, .height = SIDE, .width = SIDE};
         ; sample.position++) {
        sl_bytes record;
        SL_TRY(sl_stream_read(stream, label_size + IMAGE_BYTES, &record, err));
        if (!record.size && sample.position)
            return SL_OK;
        if (record.size < label_size + IMAGE_BYTES)
            return sl_fail(err, SL_CORRUPT,
                           "%s: is truncated in image %" PRIu64
                           ", or is not a %s file; download or copy it again",
                           file->display_name, sample.position, dataset->format->name);
        sample.label = record.data[dataset->options.coarse ? 0 : label_size - 1];
        sample.pixels = (sl_bytes){record.data + label_size, IMAGE_BYTES};
        SL_TRY(visit(context, &sample, err));
    }
}

static sl_status read_cifar_split(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                                  void *context, sl_error *err)
{
    for (size_t i = 0; i < split->file_count; i++) {
        sl_stream *stream;
        SL_TRY(sl_stream_open(split->files[i], &stream, err));
        sl_status status = read_batch_file(dataset, split->files[i], stream, visit, context, err);
        sl_stream_close(stream);
        SL_TRY(status);
    }
    return SL_OK;
}

#define CIFAR_FORMAT_FIELDS                                                                                  \
    .key_digits = 5, .rgb = true, .raw = true, .find_splits = find_cifar_splits,                             \
    .load_metadata = load_cifar_metadata, .read = read_cifar_split
const sl_dataset_format sl_format_cifar10 = {
    .name = "cifar10", .matches_file_name = is_cifar10_file_name, CIFAR_FORMAT_FIELDS};
const sl_dataset_format sl_format_cifar100 = {
    .name = "cifar100", .matches_file_name = is_cifar100_file_name, CIFAR_FORMAT_FIELDS};
