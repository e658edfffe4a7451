#include "formats/caffe/labelmap.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/utf8.h"
#include "common/store/comparators.h"
#include "common/store/manifest.h"
#include "formats/caffe/document.h"
#include "formats/caffe/schema/data.pb-c.h"

static sl_status copy_name(const sl_document *document, const Caffe__LabelMapItem *item, const char *name,
                           sl_labelmap *map, const char **copy, sl_error *err)
{
    if (!sl_is_utf8(name))
        return sl_fail(err, SL_INVALID, "%s: the name is not UTF-8; save the file as UTF-8",
                       sl_document_get_location(document, item, "name").text);
    *copy = sl_arena_strndup(&map->arena, name, strlen(name));
    return *copy ? SL_OK : sl_fail_memory(err);
}

static sl_status copy_item(const sl_document *document, const Caffe__LabelMapItem *item, sl_labelmap *map,
                           sl_error *err)
{
    const char *name = item->name ? item->name : item->display_name;
    if (!name || !item->has_label)
        return sl_fail(err, SL_INVALID, "%s: give this item both a name and a label",
                       sl_document_get_location(document, item, nullptr).text);
    if (item->label < 0 || item->label >= SL_MAX_LABELS)
        return sl_fail(err, SL_INVALID, "%s: a label must be from 0 to %d",
                       sl_document_get_location(document, item, "label").text, SL_MAX_LABELS - 1);
    sl_labelmap_item *copy = &map->items[map->item_count++];
    copy->label = item->label;
    map->count = SL_MAX(map->count, (size_t)item->label + 1);
    SL_TRY(copy_name(document, item, name, map, &copy->name, err));
    return copy_name(document, item, item->display_name ? item->display_name : name, map, &copy->display_name,
                     err);
}

static sl_status index_names_by_label(sl_labelmap *map, sl_error *err)
{
    map->names = sl_arena_alloc(&map->arena, map->count, sizeof *map->names);
    map->display_names = sl_arena_alloc(&map->arena, map->count, sizeof *map->names);
    if (!map->names || !map->display_names)
        return sl_fail_memory(err);
    for (size_t i = map->item_count; i--;) {
        map->names[map->items[i].label] = map->items[i].name;
        map->display_names[map->items[i].label] = map->items[i].display_name;
    }
    for (size_t label = 0; label < map->count; label++) {
        if (!map->names[label])
            map->names[label] = map->display_names[label] = sl_arena_printf(&map->arena, "%zu", label);
        if (!map->names[label])
            return sl_fail_memory(err);
    }
    return SL_OK;
}

static sl_status copy_items(const sl_document *document, sl_labelmap *map, sl_error *err)
{
    const Caffe__LabelMap *root = sl_document_get_root(document);
    if (!root->n_item)
        return sl_fail(err, SL_INVALID, "%s: has no items; check that it is a label map",
                       sl_document_get_path(document));
    map->items = sl_arena_alloc(&map->arena, root->n_item, sizeof *map->items);
    if (!map->items)
        return sl_fail_memory(err);
    for (size_t i = 0; i < root->n_item; i++)
        SL_TRY(copy_item(document, root->item[i], map, err));
    return index_names_by_label(map, err);
}

sl_status sl_labelmap_read(const char *path, sl_labelmap *map, sl_error *err)
{
    *map = (sl_labelmap){0};
    sl_document *document;
    SL_TRY(sl_document_read_text(path, &caffe__label_map__descriptor, &document, err));
    sl_status status = copy_items(document, map, err);
    sl_document_close(document);
    return status;
}

void sl_labelmap_free(sl_labelmap *map)
{
    sl_arena_free(&map->arena);
    *map = (sl_labelmap){0};
}

bool sl_is_background_name(const char *name)
{
    return sl_equals_ignore_case(name, "background") || sl_equals_ignore_case(name, "none_of_the_above") ||
           sl_equals_ignore_case(name, "__background__");
}

static sl_status append_field(sl_buffer *text, const char *field, const char *value, sl_error *err)
{
    SL_TRY(sl_buffer_printf(text, err, "  %s: \"", field));
    for (const uint8_t *cursor = (const uint8_t *)value; *cursor; cursor++)
        SL_TRY(sl_buffer_printf(text, err,
                                *cursor < ' '             ? "\\%03o"
                                : strchr("\"\\", *cursor) ? "\\%c"
                                                          : "%c",
                                *cursor));
    return sl_buffer_printf(text, err, "\"\n");
}

static sl_status append_item(sl_buffer *text, size_t label, const char *name, sl_error *err)
{
    SL_TRY(sl_buffer_printf(text, err, "item {\n"));
    SL_TRY(append_field(text, "name", name, err));
    SL_TRY(sl_buffer_printf(text, err, "  label: %zu\n", label));
    SL_TRY(
        append_field(text, "display_name", !label && sl_is_background_name(name) ? "background" : name, err));
    return sl_buffer_printf(text, err, "}\n");
}

static sl_status format_labelmap(const char *const *names, size_t count, sl_buffer *text, sl_error *err)
{
    for (size_t label = 0; label < count; label++)
        SL_TRY(append_item(text, label, names[label], err));
    return SL_OK;
}

sl_status sl_labelmap_write(const char *path, const char *const *names, size_t count, sl_error *err)
{
    sl_buffer text = {0};
    sl_status status = format_labelmap(names, count, &text, err);
    if (status == SL_OK)
        status = sl_write_file(path, sl_buffer_get_bytes(&text), err);
    sl_buffer_free(&text);
    return status;
}

sl_status sl_labelmap_check(const char *path, const char *const *names, size_t count, sl_error *err)
{
    sl_buffer expected = {0}, actual = {0};
    sl_status status = format_labelmap(names, count, &expected, err);
    if (status == SL_OK)
        status = sl_read_file(path, expected.size, &actual, err);
    if (status == SL_INVALID || (status == SL_OK && sl_bytes_compare(sl_buffer_get_bytes(&expected),
                                                                     sl_buffer_get_bytes(&actual)) != 0))
        status = sl_fail(err, SL_CORRUPT, "%s: has changed since it was written; restore or remove it", path);
    sl_buffer_free(&expected);
    sl_buffer_free(&actual);
    return status;
}
