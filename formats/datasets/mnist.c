/* Reads MNIST and similar datasets: for each split, an IDX file of images and one of labels, both of unsigned
 * bytes. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/string_utils.h"
#include "formats/datasets/class_table.h"

enum { IMAGES, LABELS };
enum { IDX_TYPE_UINT8 = 0x08, MAX_IMAGE_BYTES = 1 << 28 };
static const char *const part_names[] = {"images", "labels"};

/* "emnist-digits-train-images-idx3-ubyte" has the stem "emnist-digits-train". */
static bool parse_name(const char *name, int part, sl_canonical_name *stem)
{
    const char *word = strstr(name, part_names[part]);
    if (!word || !(sl_ends_with_ignore_case(word, "ubyte") || sl_ends_with_ignore_case(word, "idx") ||
                   sl_ends_with_ignore_case(word, part == IMAGES ? "idx3" : "idx1")))
        return false;
    while (word > name && strchr("-_. ", word[-1]))
        word--;
    snprintf(stem->text, sizeof stem->text, "%.*s", (int)(word - name), name);
    return true;
}

static bool get_file_stem(const sl_source_file *file, sl_canonical_name *stem)
{
    sl_canonical_name name = sl_source_get_canonical_name(file);
    return parse_name(name.text, IMAGES, stem) || parse_name(name.text, LABELS, stem);
}

static bool is_idx_file_name(const char *name)
{
    sl_canonical_name stem;
    return parse_name(name, IMAGES, &stem) || parse_name(name, LABELS, &stem);
}

static sl_status find_pair(const sl_source *source, const char *stem, const sl_source_file **pair,
                           sl_error *err)
{
    for (size_t i = 0; i < source->count; i++) {
        sl_canonical_name name = sl_source_get_canonical_name(&source->files[i]), file_stem;
        for (int part = IMAGES; part <= LABELS; part++)
            if (parse_name(name.text, part, &file_stem) && strcmp(file_stem.text, stem) == 0)
                SL_TRY(sl_source_select_preferred(source, &source->files[i], &pair[part], err));
    }
    return SL_OK;
}

static bool has_split(const sl_dataset *dataset, const char *name)
{
    for (size_t i = 0; i < dataset->split_count; i++)
        if (strcmp(dataset->splits[i].name, name) == 0)
            return true;
    return false;
}

static const char *get_standard_split_name(const char *stem)
{
    if (sl_ends_with_ignore_case(stem, "t10k") || sl_ends_with_ignore_case(stem, "test"))
        return "test";
    return sl_ends_with_ignore_case(stem, "train") || !*stem ? "train" : stem;
}

/* Where several datasets share a directory, as EMNIST's do, the splits keep their full stems. */
static void shorten_split_names(sl_dataset *dataset)
{
    sl_split *splits = dataset->splits;
    bool has_collision = false;
    for (size_t i = 0; i < dataset->split_count; i++)
        for (size_t j = 0; j < i; j++)
            has_collision |=
                strcmp(get_standard_split_name(splits[i].name), get_standard_split_name(splits[j].name)) == 0;
    for (size_t i = 0; i < dataset->split_count; i++)
        if (!has_collision || !*splits[i].name)
            splits[i].name = has_collision ? "unnamed" : get_standard_split_name(splits[i].name);
}

static sl_status find_mnist_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i], *pair[2] = {nullptr, nullptr};
        sl_canonical_name stem;
        if ((source->explicit_file && file != source->explicit_file) || !get_file_stem(file, &stem) ||
            has_split(dataset, stem.text))
            continue;
        SL_TRY(find_pair(source, stem.text, pair, err));
        SL_TRY(sl_dataset_add_split(dataset, stem.text, pair, SL_COUNT(pair), err));
    }
    shorten_split_names(dataset);
    return SL_OK;
}

typedef struct idx_file {
    const sl_source_file *file;
    sl_stream *stream;
    int part;
    uint32_t count, height, width;
} idx_file;

static sl_status read_header(idx_file *idx, sl_error *err)
{
    uint32_t words[4] = {0, 0, 1, 1}, axes = idx->part == IMAGES ? 3 : 1;
    const char *display_name = idx->file->display_name;
    sl_bytes header;
    SL_TRY(sl_stream_read(idx->stream, (1 + axes) * sizeof *words, &header, err));
    if (header.size < (1 + axes) * sizeof *words)
        return sl_fail(err, SL_CORRUPT, "%s: is truncated within its header; download or copy it again",
                       display_name);
    for (size_t i = 0; i < header.size; i++) /* Big-endian. */
        words[i / 4] = words[i / 4] << 8 | header.data[i];
    if (words[0] != (IDX_TYPE_UINT8 << 8 | axes))
        return sl_fail(err, SL_INVALID,
                       "%s: is not an IDX file of 8-bit %s: it starts with %08" PRIx32 ", not %08" PRIx32
                       "; check that it is the right file, or download it again",
                       display_name, part_names[idx->part], words[0], IDX_TYPE_UINT8 << 8 | axes);
    idx->count = words[1];
    idx->height = words[2];
    idx->width = words[3];
    if (!idx->height || !idx->width || (uint64_t)idx->height * idx->width > MAX_IMAGE_BYTES)
        return sl_fail(err, SL_INVALID,
                       "%s: gives its images as %" PRIu32 "x%" PRIu32
                       ", but they must have 1 to %d pixels; download it again",
                       display_name, idx->width, idx->height, MAX_IMAGE_BYTES);
    return SL_OK;
}

static sl_status open_pair(const sl_split *split, idx_file *pair, sl_error *err)
{
    for (int part = IMAGES; part <= LABELS; part++) {
        pair[part] = (idx_file){.file = split->files[part], .part = part};
        if (!pair[part].file)
            return sl_fail(err, SL_NOT_FOUND,
                           "%s: has no matching file of %s; put one with the same stem in its directory",
                           split->files[!part]->display_name, part_names[part]);
        SL_TRY(sl_stream_open(pair[part].file, &pair[part].stream, err));
        SL_TRY(read_header(&pair[part], err));
    }
    if (pair[IMAGES].count != pair[LABELS].count)
        return sl_fail(err, SL_INVALID,
                       "%s has %" PRIu32 " images but %s has %" PRIu32
                       " labels; use two files that belong together",
                       pair[IMAGES].file->display_name, pair[IMAGES].count, pair[LABELS].file->display_name,
                       pair[LABELS].count);
    return SL_OK;
}

static void close_pair(idx_file *pair)
{
    sl_stream_close(pair[IMAGES].stream);
    sl_stream_close(pair[LABELS].stream);
}

static sl_status read_item(idx_file *idx, uint64_t position, sl_bytes *item, sl_error *err)
{
    size_t size = (size_t)idx->height * idx->width;
    SL_TRY(sl_stream_read(idx->stream, size, item, err));
    if (item->size < size)
        return sl_fail(err, SL_CORRUPT,
                       "%s: is truncated after %" PRIu64 " of its %" PRIu32 " %s; download or copy it again",
                       idx->file->display_name, position, idx->count, part_names[idx->part]);
    return SL_OK;
}

static sl_status check_end_of_file(idx_file *idx, sl_error *err)
{
    sl_bytes rest;
    SL_TRY(sl_stream_read(idx->stream, 1, &rest, err));
    if (rest.size)
        return sl_fail(err, SL_CORRUPT,
                       "%s: has trailing data after the %" PRIu32
                       " %s that its header declares; download it again",
                       idx->file->display_name, idx->count, part_names[idx->part]);
    return SL_OK;
}

/* Fashion-MNIST's files have the same names and headers as MNIST's, but their first labels identify them. */
static const char *const fashion_names[] = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                            "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
static const uint8_t fashion_label_prefixes[][16] = {{9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9},
                                                     {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5, 7, 3, 4, 1}};

typedef struct label_stats {
    size_t class_count, fashion_split_count;
} label_stats;

static sl_status scan_labels(idx_file *labels, label_stats *stats, sl_error *err)
{
    uint8_t first_labels[sizeof *fashion_label_prefixes] = {0};
    for (uint32_t i = 0; i < labels->count; i++) {
        sl_bytes label;
        SL_TRY(read_item(labels, i, &label, err));
        stats->class_count = SL_MAX(stats->class_count, *label.data + 1u);
        if (i < sizeof first_labels)
            first_labels[i] = *label.data;
    }
    for (size_t i = 0; i < SL_COUNT(fashion_label_prefixes); i++)
        stats->fashion_split_count +=
            memcmp(first_labels, fashion_label_prefixes[i], sizeof first_labels) == 0;
    return check_end_of_file(labels, err);
}

static sl_status load_mnist_metadata(sl_dataset *dataset, sl_error *err)
{
    label_stats stats = {0};
    for (size_t i = 0; i < dataset->split_count; i++) {
        idx_file pair[2] = {{0}};
        sl_status status = open_pair(&dataset->splits[i], pair, err);
        if (status == SL_OK)
            status = scan_labels(&pair[LABELS], &stats, err);
        dataset->splits[i].expected_samples = pair[LABELS].count;
        dataset->splits[i].expected_bytes =
            (uint64_t)pair[IMAGES].count * pair[IMAGES].height * pair[IMAGES].width;
        close_pair(pair);
        SL_TRY(status);
    }
    if (dataset->options.labels)
        return SL_OK;
    if (stats.fashion_split_count == dataset->split_count && stats.class_count <= SL_COUNT(fashion_names))
        return sl_classes_assign_names(dataset->classes, fashion_names, SL_COUNT(fashion_names), err);
    return sl_classes_assign_names(dataset->classes, nullptr, stats.class_count, err);
}

static sl_status read_pair(idx_file *pair, sl_sample_visitor *visit, void *context, sl_error *err)
{
    idx_file *images = &pair[IMAGES];
    sl_sample sample = {.source = images->file->name,
                        .file = images->file,
                        .channels = 1,
                        .height = (int)images->height,
                        .width = (int)images->width};
    for (; sample.position < images->count; sample.position++) {
        sl_bytes label;
        SL_TRY(read_item(images, sample.position, &sample.pixels, err));
        SL_TRY(read_item(&pair[LABELS], sample.position, &label, err));
        sample.label = *label.data;
        SL_TRY(visit(context, &sample, err));
    }
    return check_end_of_file(images, err);
}

static sl_status read_mnist_split(const sl_dataset *, const sl_split *split, sl_sample_visitor *visit,
                                  void *context, sl_error *err)
{
    idx_file pair[2] = {{0}};
    sl_status status = open_pair(split, pair, err);
    if (status == SL_OK)
        status = read_pair(pair, visit, context, err);
    close_pair(pair);
    return status;
}

const sl_dataset_format sl_format_mnist = {
    .name = "mnist",
    .key_digits = 8,
    .raw = true,
    .matches_file_name = is_idx_file_name,
    .find_splits = find_mnist_splits,
    .load_metadata = load_mnist_metadata,
    .read = read_mnist_split,
};
