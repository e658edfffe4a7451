#include "formats/datasets/class_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/utf8.h"
#include "formats/caffe/labelmap.h"
#include "formats/datasets/line_reader.h"
#include "formats/datasets/path_patterns.h"

#define BACKGROUND "background"

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

/* One large label names every class below it by its number. Those are looked up by index (offset by one in
 * detection), and stay out of the hash table. */
int32_t sl_classes_find(const sl_classes *classes, const char *name)
{
    const json_t *label = json_object_get(classes->labels, name);
    if (label)
        return (int32_t)json_integer_value(label);
    size_t number = is_number(name) ? strtoull(name, nullptr, 10) : SIZE_MAX;
    for (size_t index = number; index < classes->count && index <= number + 1; index++)
        if ((index || !classes->detection) && strcmp(classes->names[index], name) == 0)
            return (int32_t)index;
    return SL_NO_CLASS;
}

static sl_status fail_too_many(sl_error *err)
{
    return sl_fail(err, SL_INVALID, "is past the limit of %d classes; check that it is the right file",
                   SL_MAX_CLASSES);
}

static sl_status add_name(sl_classes *classes, const char *name, int32_t label, sl_error *err)
{
    if (sl_classes_find(classes, name) != SL_NO_CLASS || (classes->detection && label == 0))
        return SL_OK;
    if (!sl_is_utf8(name))
        return sl_fail(err, SL_INVALID, "a class name is not UTF-8 text; save the file as UTF-8");
    return json_object_set_new(classes->labels, name, json_integer(label)) ? sl_fail_memory(err) : SL_OK;
}

static sl_status add_class(sl_classes *classes, const char *name, int32_t *label, sl_error *err)
{
    if (classes->count == SL_MAX_CLASSES)
        return fail_too_many(err);
    SL_TRY(SL_RESERVE(classes->names, classes->capacity, classes->count + 1, err));
    if (!(classes->names[classes->count] = sl_arena_strndup(&classes->arena, name, strlen(name))))
        return sl_fail_memory(err);
    *label = (int32_t)classes->count++;
    sl_status status = add_name(classes, name, *label, err);
    classes->count -= status != SL_OK;
    return status;
}

/* Two numbers may share a name and still be two classes, as ImageNet's cranes are. */
static sl_status add_number(sl_classes *classes, const char *name, sl_error *err)
{
    size_t index = classes->number_count + classes->detection;
    int32_t label = sl_classes_find(classes, name);
    if (index < classes->count && strcmp(classes->names[index], name) == 0)
        label = (int32_t)index;
    else if (label == SL_NO_CLASS || (!classes->labels_path && (size_t)label >= classes->known_count))
        SL_TRY(add_class(classes, name, &label, err));
    SL_TRY(SL_RESERVE(classes->by_number, classes->number_capacity, classes->number_count + 1, err));
    classes->by_number[classes->number_count++] = label;
    classes->fixed_count = classes->count;
    return SL_OK;
}

/* Adds numerically named classes until `label` exists. */
static sl_status add_numeric_classes(sl_classes *classes, size_t label, sl_error *err)
{
    for (int32_t added; classes->count <= label; classes->fixed_count = classes->count) {
        sl_short_text name;
        snprintf(name.text, sizeof name.text, "%zu",
                 classes->count - classes->detection + classes->first_number);
        SL_TRY(add_class(classes, name.text, &added, err));
    }
    return SL_OK;
}

sl_status sl_classes_assign_names(sl_classes *classes, const char *const *names, size_t count, sl_error *err)
{
    for (size_t i = 0; classes->labels_path && i < count; i++)
        if (!names || sl_classes_find(classes, names[i]) == SL_NO_CLASS)
            return SL_OK;
    classes->number_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!names)
            SL_TRY(add_numeric_classes(classes, i, err));
        SL_TRY(add_number(classes, names ? names[i] : classes->names[i], err));
    }
    return SL_OK;
}

typedef struct name_list {
    const char **names;
    size_t count, capacity;
    sl_arena arena;
} name_list;

static sl_status add_name_line(void *context, sl_line *line, sl_error *err)
{
    name_list *list = context;
    SL_TRY(sl_line_prefix_error(line, sl_check_utf8(line->text, err), err));
    if (list->count == SL_MAX_CLASSES)
        return sl_line_prefix_error(line, fail_too_many(err), err);
    SL_TRY(SL_RESERVE(list->names, list->capacity, list->count + 1, err));
    list->names[list->count] = sl_arena_strndup(&list->arena, line->text, strlen(line->text));
    return list->names[list->count++] ? SL_OK : sl_fail_memory(err);
}

static sl_status read_names(sl_classes *classes, const sl_source_file *file, bool from_user, sl_error *err)
{
    name_list list = {0};
    sl_status status = sl_lines_visit(file, add_name_line, &list, err);
    if (status == SL_OK && !list.count)
        status = sl_fail(err, SL_INVALID, "%s: names no classes; put one on each line", file->display_name);
    if (status == SL_OK) {
        size_t skipped = from_user && classes->detection && sl_is_background_name(list.names[0]);
        status = sl_classes_assign_names(classes, list.names + skipped, list.count - skipped, err);
    }
    free(list.names);
    sl_arena_free(&list.arena);
    return status;
}

sl_status sl_classes_read(sl_classes *classes, const sl_source_file *file, sl_error *err)
{
    return read_names(classes, file, false, err);
}

/* Caffe-SSD's map for COCO has category ids as names, and words as display names. */
static sl_status add_labelmap(sl_classes *classes, const sl_labelmap *map, const char *path, sl_error *err)
{
    size_t first = classes->detection;
    if (map->count <= first)
        return sl_fail(err, SL_INVALID, "%s: names no classes; add an item for each", path);
    for (size_t label = first; label < map->count; label++)
        SL_TRY(add_number(classes, (is_number(map->names[label]) ? map->display_names : map->names)[label],
                          err));
    for (int use_display_name = 0; use_display_name < 2; use_display_name++)
        for (const sl_labelmap_item *item = map->items; item != map->items + map->item_count; item++)
            if ((size_t)item->label >= first)
                SL_TRY(add_name(classes, use_display_name ? item->display_name : item->name,
                                classes->by_number[(size_t)item->label - first], err));
    return SL_OK;
}

static bool is_labelmap_item_line(char *line)
{
    if (!sl_starts_with(line, "item"))
        return false;
    line += strlen("item");
    return line[strspn(line, SL_BLANKS ":")] == '{';
}

static sl_status read_labels_file(sl_classes *classes, const char *path, sl_error *err)
{
    sl_source_file file = {.display_name = path, .path = path};
    if (!sl_has_extension(path, "prototxt|pbtxt") && !sl_lines_probe(&file, is_labelmap_item_line))
        return read_names(classes, &file, true, err);
    sl_labelmap map = {0};
    sl_status status = sl_labelmap_read(path, &map, err);
    if (status == SL_OK)
        status = add_labelmap(classes, &map, path, err);
    sl_labelmap_free(&map);
    return status;
}

sl_status sl_classes_open(sl_classes *classes, const sl_dataset_options *options, bool detection,
                          sl_error *err)
{
    *classes = (sl_classes){.labels = json_object(), .detection = detection};
    if (!classes->labels)
        return sl_fail_memory(err);
    int32_t label;
    for (size_t i = 0; i < options->known_class_count; i++)
        SL_TRY(add_class(classes, options->known_classes[i], &label, err));
    if (detection && !classes->count)
        SL_TRY(add_class(classes, BACKGROUND, &label, err));
    classes->known_count = classes->fixed_count = classes->count;
    if (options->labels)
        SL_TRY(read_labels_file(classes, options->labels, err));
    classes->labels_path = options->labels;
    return SL_OK;
}

void sl_classes_close(sl_classes *classes)
{
    free(classes->names);
    free(classes->by_number);
    json_decref(classes->labels);
    sl_arena_free(&classes->arena);
}

sl_status sl_classes_declare(sl_classes *classes, const char *name, sl_error *err)
{
    int32_t label;
    if (!classes->labels_path)
        SL_TRY(sl_classes_resolve_name(classes, name, &label, err));
    classes->fixed_count = classes->count;
    return SL_OK;
}

sl_status sl_classes_resolve_name(sl_classes *classes, const char *name, int32_t *label, sl_error *err)
{
    enum { MAX_SPELLING_CANDIDATES = 2000 };
    if ((*label = sl_classes_find(classes, name)) != SL_NO_CLASS)
        return SL_OK;
    if (!classes->labels_path && !classes->finalized)
        return add_class(classes, name, label, err);
    if (!classes->labels_path)
        return sl_fail(err, SL_INVALID,
                       "the class '%s' is not UTF-8 text, or is new since the import began; "
                       "rename it, or import again",
                       name);
    sl_suggester speller = {.input = name};
    for (size_t i = classes->detection; i < SL_MIN(classes->count, MAX_SPELLING_CANDIDATES); i++)
        sl_suggester_add_candidate(&speller, classes->names[i]);
    return sl_fail(err, SL_INVALID, "the class '%s' is not in %s; add it there or correct it%s", name,
                   classes->labels_path, sl_suggester_format_hint(&speller).text);
}

sl_status sl_classes_resolve_number(sl_classes *classes, double number, int32_t *label, sl_error *err)
{
    if (number < (double)classes->first_number || number >= SL_MAX_CLASSES - 1 || number != floor(number))
        return sl_fail(err, SL_INVALID, "the class %.15g is not an integer from %zu to %d; correct it",
                       number, classes->first_number, SL_MAX_CLASSES - 2);
    size_t index = (size_t)number - classes->first_number;
    if (classes->number_count && index >= classes->number_count)
        return sl_fail(err, SL_INVALID,
                       "has class %zu, but only %zu classes are named; correct it, or name "
                       "every class with --labels",
                       (size_t)number, classes->number_count);
    *label = classes->number_count ? classes->by_number[index] : (int32_t)index + classes->detection;
    if (classes->finalized && (size_t)*label >= classes->count)
        return sl_fail(err, SL_INVALID, "the class %zu is new since the import began; import again",
                       (size_t)number);
    return add_numeric_classes(classes, (size_t)*label, err);
}

/* Numeric names sort first, by value, so that directories named 0 to 10 get those labels. */
static int compare_class_names(const void *a, const void *b)
{
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    if (is_number(first) != is_number(second))
        return is_number(first) ? -1 : 1;
    if (is_number(first) && strlen(first) != strlen(second))
        return strlen(first) < strlen(second) ? -1 : 1;
    return strcmp(first, second);
}

sl_status sl_classes_finalize(sl_classes *classes, sl_error *err)
{
    classes->finalized = true;
    if (classes->count > classes->fixed_count)
        qsort(classes->names + classes->fixed_count, classes->count - classes->fixed_count,
              sizeof *classes->names, compare_class_names);
    for (size_t i = classes->fixed_count; i < classes->count; i++)
        if (json_object_set_new(classes->labels, classes->names[i], json_integer((json_int_t)i)))
            return sl_fail_memory(err);
    if (classes->detection && sl_classes_find(classes, classes->names[0]) != SL_NO_CLASS)
        classes->names[0] = "none_of_the_above";
    return SL_OK;
}
