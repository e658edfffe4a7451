/* Reads Caffe's image lists, with "image label" on each line, and Caffe-SSD's, with "image annotation". They
 * are streamed, so memory use is constant unless they are shuffled. */
#include "formats/datasets/image_list.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "formats/datasets/ssd_annotation.h"

#define ANNOTATION_EXTENSIONS "xml|json|txt"

/* Both fields may contain spaces, so this finds whitespace after an image extension: the last match, unless
 * `first`. Returns NULL if there is none within SL_PATH_MAX bytes. */
static char *find_separator(char *line, bool first)
{
    char *separator = nullptr;
    for (char *cursor = line;
         *(cursor += strcspn(cursor, SL_BLANKS)) && cursor - line <= SL_PATH_MAX && !(separator && first);
         cursor++) {
        char *end = cursor > line && strchr("\"'", cursor[-1]) ? cursor - 1 : cursor, saved_char = *end;
        *end = 0;
        if (sl_is_image_name(line))
            separator = cursor;
        *end = saved_char;
    }
    return separator;
}

/* NUL-terminates the image path and returns the rest of the line, or NULL. */
static char *split_line(char **line, bool detection)
{
    char *separator = find_separator(*line, detection), *last = strrchr(*line, '\t');
    if (!last)
        last = strrchr(*line, ' ');
    if (!separator && !(separator = last))
        return nullptr;
    *separator = 0;
    *line = sl_trim_quotes(*line);
    return sl_trim_quotes(separator + 1);
}

static bool is_comment(char *text)
{
    return *text == '#' && (!text[1] || strchr(SL_BLANKS, text[1]) || !find_separator(text, true));
}

static bool is_ssd_line(char *line)
{
    const char *rest = find_separator(line, true) ? split_line(&line, true) : nullptr;
    return rest && sl_has_extension(rest, ANNOTATION_EXTENSIONS);
}

/* Several numbers are a box or multiple labels, which are unsupported. */
static bool is_label_line(char *line)
{
    const char *rest = find_separator(line, false) ? split_line(&line, false) : nullptr;
    if (!rest || sl_has_extension(rest, ANNOTATION_EXTENSIONS) || sl_is_image_name(rest))
        return false;
    int numbers = 0;
    for (double number; sl_consume_number(&rest, &number);)
        numbers++;
    return numbers < 2;
}

static bool ends_in_number(char *line)
{
    const char *rest = split_line(&line, false);
    int64_t number;
    return rest && sl_parse_integer(rest, &number);
}

/* PowerShell writes UTF-16. Such a train.txt must be reported by name, not skipped. */
static bool is_unreadable_list(const sl_source *source, const sl_source_file *file)
{
    const char *name = sl_path_get_basename(file->name);
    if (source->explicit_file ? file != source->explicit_file
                              : !sl_is_split_name(name, sl_get_stem_length(name)))
        return false;
    return sl_has_extension(name, "txt") && !sl_lines_are_text(file);
}

static bool is_list(const sl_source *source, const sl_source_file *file, bool detection)
{
    if (source->explicit_file ? file != source->explicit_file : !sl_has_extension(file->name, "txt|lst|list"))
        return false;
    return sl_lines_probe(file, detection ? is_ssd_line : is_label_line) ||
           (source->explicit_file && !detection && sl_lines_probe(file, ends_in_number));
}

static bool has_list(const sl_source *source, bool detection)
{
    for (size_t i = 0; i < source->count; i++)
        if (is_list(source, &source->files[i], detection) ||
            (!detection && is_unreadable_list(source, &source->files[i])))
            return true;
    return false;
}

static bool has_label_list(const sl_source *source)
{
    return has_list(source, false);
}

static bool has_ssd_list(const sl_source *source)
{
    return has_list(source, true);
}

static sl_status find_list_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    dataset->classes->first_number = dataset->format->detection;
    SL_TRY(sl_images_open(dataset, false, err));
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i];
        if (file != source->explicit_file && !is_list(source, file, dataset->format->detection) &&
            !is_unreadable_list(source, file))
            continue;
        const char *base = sl_path_get_basename(file->name);
        sl_path name;
        sl_short_text directory = sl_find_split_in_path(file->name);
        SL_TRY(sl_path_format(&name, err, "%.*s", (int)sl_get_stem_length(base), base));
        bool by_directory = *directory.text && !sl_is_split_name(name.text, strlen(name.text));
        SL_TRY(sl_dataset_add_split(dataset, by_directory ? directory.text : name.text, &file, 1, err));
    }
    return SL_OK;
}

typedef struct label_type_counts {
    uint64_t numbers, names;
} label_type_counts;

static sl_status count_label_type(void *context, sl_line *line, sl_error *)
{
    label_type_counts *counts = context;
    const char *rest = is_comment(line->text) ? nullptr : split_line(&line->text, false);
    double number;
    if (rest)
        ++*(sl_consume_number(&rest, &number) ? &counts->numbers : &counts->names);
    return SL_OK;
}

/* A majority vote decides whether labels are numbers or names, so that one mistyped number does not turn all
 * the others into names. */
static sl_status detect_label_type(sl_dataset *dataset, sl_error *err)
{
    label_type_counts *counts = dataset->state = sl_arena_alloc(&dataset->arena, 1, sizeof *counts);
    if (!counts)
        return sl_fail_memory(err);
    for (size_t i = 0; i < dataset->split_count; i++)
        for (size_t j = 0; j < dataset->splits[i].file_count; j++)
            SL_TRY(sl_lines_visit(dataset->splits[i].files[j], count_label_type, counts, err));
    return SL_OK;
}

static sl_status read_label(sl_sample_builder *builder, const char *text, sl_error *err)
{
    const label_type_counts *counts = builder->dataset->state;
    sl_classes *classes = builder->dataset->classes;
    bool is_numeric = counts->numbers >= counts->names;
    const char *rest = text;
    double number;
    if (is_numeric && sl_consume_number(&rest, &number) && !*rest)
        return sl_classes_resolve_number(classes, number, &builder->sample.label, err);
    if (is_numeric && !classes->labels_path)
        return sl_fail(err, SL_INVALID,
                       "the label '%.60s' is not one number, as most are; correct it, or name "
                       "every class with --labels",
                       text);
    return sl_classes_resolve_name(classes, text, &builder->sample.label, err);
}

/* Caffe concatenates `root` and the path; a root that lacks its trailing slash is accepted too. */
static sl_status resolve_under_root(const char *root, const char *name, sl_resolved_file *found,
                                    sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%s%s", root, name));
    if (*root && !sl_ends_with_ignore_case(root, "/") && sl_file_get_kind(path.text) == SL_ABSENT)
        SL_TRY(sl_path_format(&path, err, "%s/%s", root, name));
    return sl_resolved_file_init("", path.text, found, err);
}

/* Sets *file to `name` relative to `base`, if that exists. */
static sl_status try_annotation(const sl_source *source, const char *base, size_t length, const char *name,
                                sl_resolved_file *storage, const sl_source_file **file, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%.*s%s", sl_path_is_absolute(name) ? 0 : (int)length, base, name));
    if (!*file && source->fully_listed)
        *file = sl_source_find_by_stem(source, path.text, sl_get_stem_length(path.text),
                                       sl_has_extension(name, "xml")   ? "xml"
                                       : sl_has_extension(name, "txt") ? "txt"
                                                                       : "json");
    if (*file || !source->directory)
        return SL_OK;
    SL_TRY(sl_resolved_file_init(source->directory, path.text, storage, err));
    *file = sl_file_get_kind(storage->file.path) == SL_FILE ? &storage->file : nullptr;
    return SL_OK;
}

/* Searches the base directory of the image's path, then the list's directory. */
static sl_status find_annotation(const sl_sample_builder *builder, const char *name,
                                 sl_resolved_file *storage, const sl_source_file **file, sl_error *err)
{
    const sl_dataset *dataset = builder->dataset;
    const sl_image_resolver *resolver = &builder->resolver;
    const char *image = builder->image.file.name, *listed_path = builder->source.text;
    if (dataset->options.root) {
        SL_TRY(resolve_under_root(dataset->options.root, name, storage, err));
        *file = sl_file_get_kind(storage->file.path) == SL_FILE ? &storage->file : nullptr;
        return SL_OK;
    }
    size_t base = sl_get_directory_length(image) -
                  SL_MIN(sl_get_directory_length(image), sl_get_directory_length(listed_path));
    SL_TRY(try_annotation(dataset->images->source, image, base, name, storage, file, err));
    SL_TRY(try_annotation(dataset->source, resolver->referrer, sl_get_directory_length(resolver->referrer),
                          name, storage, file, err));
    name = sl_strip_directories(name, resolver->strip_count);
    return try_annotation(dataset->images->source, resolver->base.text, strlen(resolver->base.text), name,
                          storage, file, err);
}

static sl_status read_annotation(sl_sample_builder *builder, const char *listed_path, sl_error *err)
{
    sl_path name;
    sl_resolved_file storage;
    const sl_source_file *file = nullptr;
    SL_TRY(sl_normalize_listed_path(&name, listed_path, err));
    SL_TRY(find_annotation(builder, name.text, &storage, &file, err));
    builder->sample.unannotated = !file;
    return file ? sl_ssd_annotation_read(builder, file, err) : SL_OK;
}

static sl_status read_line(sl_sample_builder *builder, char *text, sl_error *err)
{
    const sl_dataset *dataset = builder->dataset;
    bool detection = dataset->format->detection;
    const char *rest = split_line(&text, detection), *root = dataset->options.root;
    builder->sample.source = builder->source.text;
    SL_TRY(sl_normalize_listed_path(&builder->source, text, err));
    if (!rest)
        return sl_fail(err, SL_INVALID, "has only '%.200s'; write the image, a space and its %s", text,
                       detection ? "annotation file" : "label");
    if (root && sl_starts_with(text, "./")) /* Caffe's keys keep it. */
        SL_TRY(sl_path_format(&builder->source, err, "./%s", builder->source.text));
    SL_TRY(root ? resolve_under_root(root, builder->source.text, &builder->image, err)
                : sl_image_resolver_find(&builder->resolver, builder->source.text, &builder->image, err));
    return detection ? read_annotation(builder, rest, err) : read_label(builder, rest, err);
}

static sl_status emit_line(void *context, sl_line *line, sl_error *err)
{
    if (is_comment(line->text))
        return SL_OK;
    return sl_sample_builder_emit(context,
                                  sl_line_prefix_error(line, read_line(context, line->text, err), err), err);
}

typedef struct entry_visitor {
    sl_list_visitor *visit;
    void *context;
} entry_visitor;

static sl_status read_entry(const entry_visitor *visitor, sl_line *line, sl_error *err)
{
    char *image = line->text;
    const char *label = sl_is_image_name(image) ? nullptr : split_line(&image, false), *rest = label;
    double number = 0;
    if (label && !(sl_consume_number(&rest, &number) && !*rest && number == floor(number) &&
                   fabs(number) <= INT32_MAX))
        return sl_fail(err, SL_INVALID,
                       "the label '%.60s' is not one integer; correct it, or make a store of the list with "
                       "'dbtool import'",
                       label);
    if (!label && !sl_is_image_name(image = sl_trim_quotes(image)))
        return sl_fail(err, SL_INVALID, "has only '%.200s'; write the image, a space and its label", image);
    sl_path name;
    SL_TRY(sl_normalize_listed_path(&name, image, err));
    return visitor->visit(visitor->context,
                          &(sl_list_entry){name.text, label != nullptr, (int32_t)number, line->number}, err);
}

static sl_status visit_entry(void *context, sl_line *line, sl_error *err)
{
    return is_comment(line->text) ? SL_OK : sl_line_prefix_error(line, read_entry(context, line, err), err);
}

sl_status sl_list_visit(const char *path, sl_list_visitor *visit, void *context, sl_error *err)
{
    sl_source_file file = {.display_name = path, .path = path};
    return sl_lines_visit(&file, visit_entry, &(entry_visitor){visit, context}, err);
}

/* Each line is stored as its line number and its text. */
typedef struct line_buffer {
    sl_buffer bytes;
    size_t *offsets, count, capacity;
} line_buffer;

static sl_status buffer_line(void *context, sl_line *line, sl_error *err)
{
    line_buffer *lines = context;
    uint32_t number = (uint32_t)line->number;
    SL_TRY(SL_RESERVE(lines->offsets, lines->capacity, lines->count + 1, err));
    lines->offsets[lines->count++] = lines->bytes.size;
    SL_TRY(sl_buffer_append(&lines->bytes, &number, sizeof number, err));
    return sl_buffer_append(&lines->bytes, line->text, strlen(line->text) + 1, err);
}

static sl_status emit_shuffled(sl_sample_builder *builder, const sl_source_file *file, sl_error *err)
{
    line_buffer lines = {0};
    sl_status status = sl_lines_visit(file, buffer_line, &lines, err);
    for (size_t i = 0; i < lines.count && status == SL_OK; i++) {
        uint8_t *start =
            lines.bytes.data +
            lines.offsets[sl_random_permute_index(builder->dataset->options.seed, i, lines.count)];
        uint32_t number;
        memcpy(&number, start, sizeof number);
        status = emit_line(
            builder, &(sl_line){.text = (char *)start + sizeof number, .file = file, .number = number}, err);
    }
    sl_buffer_free(&lines.bytes);
    free(lines.offsets);
    return status;
}

static sl_status walk_list_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    for (size_t i = 0; i < split->file_count; i++) {
        const sl_source_file *file = split->files[i];
        sl_sample_builder_reset_resolver(builder, file->name, false);
        SL_TRY(builder->dataset->options.shuffle ? emit_shuffled(builder, file, err)
                                                 : sl_lines_visit(file, emit_line, builder, err));
    }
    return SL_OK;
}

#define LIST_FORMAT_FIELDS .key_digits = 8, .find_splits = find_list_splits, .walk = walk_list_split
const sl_dataset_format sl_format_list = {
    .name = "list", .detect = has_label_list, .load_metadata = detect_label_type, LIST_FORMAT_FIELDS};
const sl_dataset_format sl_format_ssd_list = {
    .name = "ssd-list", .detection = true, .detect = has_ssd_list, LIST_FORMAT_FIELDS};
