#include "formats/datasets/dataset.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/datasets/archive.h"
#include "formats/datasets/prescan.h"
#include "formats/datasets/sample_builder.h"

/* In detection order. A source that matches several of the first EXCLUSIVE_FORMAT_COUNT is ambiguous; the
 * others are fallbacks. */
static const sl_dataset_format *const formats[] = {
    &sl_format_mnist,       &sl_format_cifar10, &sl_format_cifar100,  &sl_format_voc,
    &sl_format_coco,        &sl_format_yolo,    &sl_format_ssd_list,  &sl_format_list,
    &sl_format_directories, &sl_format_words,   &sl_format_characters};
enum { EXCLUSIVE_FORMAT_COUNT = 6 };

static bool matches_format(const sl_dataset_format *format, const sl_source *source)
{
    if (format->detect)
        return format->detect(source);
    if (source->explicit_file)
        return format->matches_file_name(sl_source_get_canonical_name(source->explicit_file).text);
    for (size_t i = 0; i < source->count; i++)
        if (format->matches_file_name(sl_source_get_canonical_name(&source->files[i]).text))
            return true;
    return false;
}

static sl_status fail_unknown_format(const sl_source *source, sl_error *err)
{
    for (size_t i = 0; i < source->count && !source->explicit_file; i++)
        if (sl_is_archive_name(source->files[i].name) && !source->files[i].unpacked)
            return sl_fail(err, SL_INVALID, "%s: found no dataset; if it is in %s, name that archive",
                           source->path, source->files[i].path);
    return sl_fail(err, SL_INVALID,
                   "%s: found no dataset; expected VOC XML files, a COCO JSON file, YOLO labels, a directory "
                   "for each class, a "
                   "UTF-8 list with 'image label' on each line, IDX files such as train-images-idx3-ubyte, "
                   "or the binary (not "
                   "Python) version of CIFAR, with data_batch_1.bin or train.bin; or say which with "
                   "--format, as text with a sequence on each line needs",
                   source->path);
}

static sl_status select_format(sl_dataset *dataset, sl_error *err)
{
    const char *requested = dataset->options.format;
    for (size_t i = 0; i < SL_COUNT(formats) && !(dataset->format && i >= EXCLUSIVE_FORMAT_COUNT); i++) {
        if (requested ? strcmp(requested, formats[i]->name) != 0
                      : !matches_format(formats[i], dataset->source))
            continue;
        if (dataset->format)
            return sl_fail(err, SL_INVALID, "%s: holds both %s and %s files; choose with --format",
                           dataset->source->path, dataset->format->name, formats[i]->name);
        dataset->format = formats[i];
    }
    if (!dataset->format)
        return fail_unknown_format(dataset->source, err);
    if (dataset->options.coarse && dataset->format != &sl_format_cifar100)
        return sl_fail(err, SL_USAGE, "only CIFAR-100 has coarse labels; leave out --coarse");
    return SL_OK;
}

/* "train" also matches "train2017". */
static bool matches_with_year_suffix(const char *name, const char *requested)
{
    return sl_starts_with(name, requested) &&
           !name[strlen(requested) + strspn(name + strlen(requested), "0123456789")];
}

static sl_status find_requested_split(sl_dataset *dataset, size_t *index, sl_error *err)
{
    const char *requested = dataset->options.split;
    size_t match_count = 0;
    sl_error available = {"choose one of those"};
    for (size_t i = 0; i < dataset->split_count; i++) {
        bool is_exact_match = sl_equals_ignore_case(
            dataset->splits[i].name, sl_equals_ignore_case(requested, "t10k") ? "test" : requested);
        if (is_exact_match || matches_with_year_suffix(dataset->splits[i].name, requested)) {
            *index = i;
            match_count++;
        }
        if (is_exact_match)
            return SL_OK;
        sl_error previous = available;
        sl_error_set(&available, "%s%s %s", dataset->splits[i].name, i ? "," : ";", previous.message);
    }
    return match_count == 1 ? SL_OK
                            : sl_fail(err, SL_INVALID, "%s: has no split '%s', only %s",
                                      dataset->source->path, requested, available.message);
}

/* The other splits move past `split_count`, where the prescan still collects their classes. */
static sl_status select_requested_split(sl_dataset *dataset, sl_error *err)
{
    size_t index = 0;
    if (!dataset->options.split)
        return SL_OK;
    SL_TRY(find_requested_split(dataset, &index, err));
    sl_split first = dataset->splits[0];
    dataset->splits[0] = dataset->splits[index];
    dataset->splits[index] = first;
    dataset->split_count = 1;
    return SL_OK;
}

static sl_status init_dataset(sl_dataset *dataset, bool detection, sl_error *err)
{
    dataset->classes = sl_arena_alloc(&dataset->arena, 1, sizeof *dataset->classes);
    dataset->images = sl_arena_alloc(&dataset->arena, 1, sizeof *dataset->images);
    if (!dataset->classes || !dataset->images)
        return sl_fail_memory(err);
    return sl_classes_open(dataset->classes, &dataset->options, detection, err);
}

sl_status sl_dataset_open_idx(const sl_source *source, const sl_source_file *const files[2],
                              sl_dataset *dataset, sl_error *err)
{
    *dataset = (sl_dataset){.format = &sl_format_mnist, .source = source};
    SL_TRY(init_dataset(dataset, false, err));
    SL_TRY(sl_dataset_add_split(dataset, SL_DEFAULT_SPLIT, files, 2, err));
    SL_TRY(dataset->format->load_metadata(dataset, err));
    return sl_source_scan(dataset, 1, err);
}

sl_status sl_dataset_open_classes(const char *labels, sl_dataset *dataset, sl_error *err)
{
    *dataset = (sl_dataset){.options.labels = labels};
    SL_TRY(init_dataset(dataset, false, err));
    dataset->class_names = dataset->classes->names;
    dataset->class_count = dataset->classes->count;
    return SL_OK;
}

sl_status sl_dataset_open(const sl_source *source, const sl_dataset_options *options, sl_dataset *dataset,
                          sl_error *err)
{
    *dataset = (sl_dataset){.source = source, .options = *options};
    SL_TRY(select_format(dataset, err));
    if (dataset->format->sequences && !options->known_class_count) {
        static const char *const boundary = SL_BOUNDARY_TOKEN;
        dataset->options.known_classes = &boundary;
        dataset->options.known_class_count = 1;
    }
    SL_TRY(init_dataset(dataset, dataset->format->detection, err));
    SL_TRY(dataset->format->find_splits(dataset, err));
    size_t total_split_count = dataset->split_count;
    if (!total_split_count)
        return fail_unknown_format(source, err);
    SL_TRY(select_requested_split(dataset, err));
    if (dataset->format->load_metadata)
        SL_TRY(dataset->format->load_metadata(dataset, err));
    return sl_source_scan(dataset, total_split_count, err);
}

void sl_dataset_close(sl_dataset *dataset)
{
    if (dataset->state && dataset->format->close)
        dataset->format->close(dataset->state);
    if (dataset->classes)
        sl_classes_close(dataset->classes);
    if (dataset->images)
        sl_images_close(dataset->images);
    sl_source_close(&dataset->expanded_source);
    free(dataset->splits);
    sl_arena_free(&dataset->arena);
    *dataset = (sl_dataset){0};
}

static sl_status add_files(sl_dataset *dataset, sl_split *split, const sl_source_file *const *files,
                           size_t count, sl_error *err)
{
    const sl_source_file **old = split->files;
    if (split->file_count + count > split->file_capacity) {
        split->file_capacity = 2 * (split->file_count + count);
        if (!(split->files = sl_arena_alloc(&dataset->arena, split->file_capacity, sizeof *files)))
            return sl_fail_memory(err);
        if (old)
            memcpy(split->files, old, split->file_count * sizeof *files);
    }
    for (size_t i = 0; i < count; i++)
        split->files[split->file_count++] = files[i];
    return SL_OK;
}

sl_status sl_dataset_add_split(sl_dataset *dataset, const char *name, const sl_source_file *const *files,
                               size_t file_count, sl_error *err)
{
    enum { MAX_SPLITS = 1000 };
    for (size_t i = 0; i < dataset->split_count; i++)
        if (sl_equals_ignore_case(dataset->splits[i].name, name))
            return add_files(dataset, &dataset->splits[i], files, file_count, err);
    if (dataset->split_count == MAX_SPLITS)
        return sl_fail(err, SL_INVALID, "%s: has more than %d splits; name the file of one",
                       dataset->source->path, MAX_SPLITS);
    SL_TRY(SL_RESERVE(dataset->splits, dataset->split_capacity, dataset->split_count + 1, err));
    sl_split *split = &dataset->splits[dataset->split_count++];
    *split = (sl_split){.name = sl_arena_strndup(&dataset->arena, name, strlen(name))};
    return split->name ? add_files(dataset, split, files, file_count, err) : sl_fail_memory(err);
}

typedef struct label_validator {
    const sl_dataset *dataset;
    sl_sample_visitor *visit;
    void *context;
    uint64_t sample_count;
} label_validator;

static sl_status validate_raw_sample(void *context, const sl_sample *sample, sl_error *err)
{
    label_validator *validator = context;
    const sl_classes *classes = validator->dataset->classes;
    if ((size_t)sample->label >= classes->number_count)
        return sl_fail(err, SL_INVALID,
                       "%s: image %" PRIu64 " has label %" PRId32
                       ", but only %zu classes are named; check that the file is not corrupt, or name every "
                       "class with --labels",
                       sample->file->display_name, sample->position, sample->label, classes->number_count);
    validator->sample_count++;
    sl_sample labelled = *sample;
    labelled.label = classes->by_number[sample->label];
    return validator->visit(validator->context, &labelled, err);
}

sl_status sl_dataset_read(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                          void *context, sl_error *err)
{
    if (!dataset->format->raw)
        return sl_sample_builder_walk_split(dataset, split, visit, context, err);
    label_validator validator = {dataset, visit, context, 0};
    SL_TRY(dataset->format->read(dataset, split, validate_raw_sample, &validator, err));
    if (!validator.sample_count)
        return sl_fail(err, SL_INVALID, "%s: holds no images; check the source",
                       split->files[0]->display_name);
    return SL_OK;
}

sl_status sl_dataset_visit_warnings(const sl_dataset *dataset, sl_sample_warning_visitor *visit,
                                    void *context, sl_error *err)
{
    const sl_images *images = dataset->images;
    /* COCO's other splits are not read when one is selected. */
    if (!images->used || (dataset->format == &sl_format_coco && dataset->options.split))
        return SL_OK;
    for (size_t i = 0; i < images->source->image_count; i++) {
        const char *name = images->source->images[i];
        if (!images->used[i] && sl_starts_with(name, images->prefix.text) &&
            !sl_find_directory_component(name, SL_MASK_DIRECTORIES))
            SL_TRY(visit(context, SL_WARNING_NO_SPLIT, name, "", err));
    }
    return SL_OK;
}
