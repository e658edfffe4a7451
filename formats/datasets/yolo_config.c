#include "formats/datasets/yolo_config.h"

#include <stdlib.h>
#include <string.h>

#include "formats/datasets/line_reader.h"
#include "formats/datasets/path_patterns.h"
#include "formats/datasets/source.h"
#include "formats/datasets/yaml_file.h"

static const char *const known_keys[] = {"names", "path", "kpt_shape", "train", "val", "valid", "test"};

/* -1 for a key that is ignored. */
static int find_key_index(const char *key)
{
    for (size_t i = 0; key && i < SL_COUNT(known_keys); i++)
        if (sl_equals_ignore_case(key, known_keys[i]))
            return (int)i;
    return -1;
}

static bool is_null_text(const char *text)
{
    return !*text || sl_is_one_of(text, strlen(text), "null|~");
}

static sl_status add_setting(sl_yolo_settings *settings, sl_yolo_setting setting, sl_error *err)
{
    setting.key = sl_arena_strndup(&settings->memory, setting.key, strlen(setting.key));
    setting.value = sl_arena_strndup(&settings->memory, setting.value, strlen(setting.value));
    if (!setting.key || !setting.value)
        return sl_fail_memory(err);
    SL_TRY(SL_RESERVE(settings->items, settings->capacity, settings->count + 1, err));
    settings->items[settings->count++] = setting;
    return SL_OK;
}

static sl_status read_darknet_line(void *context, sl_line *line, sl_error *err)
{
    for (char *mark = strchr(line->text, '#'); mark; mark = strchr(mark + 1, '#')) {
        if (mark == line->text || strchr(SL_BLANKS, mark[-1])) {
            *mark = 0;
            break;
        }
    }
    char *equals = strchr(line->text, '=');
    if (!equals)
        return SL_OK;
    *equals = 0;
    char *key = sl_trim_quotes(line->text), *value = sl_trim_whitespace(equals + 1);
    return find_key_index(key) < 0 || is_null_text(value)
               ? SL_OK
               : add_setting(context, (sl_yolo_setting){.key = key, .value = sl_trim_quotes(value)}, err);
}

typedef struct yaml_reader {
    const sl_source_file *file;
    sl_yolo_settings *settings;
    yaml_document_t *document;
    size_t expanded_size, max_expanded_size; /* Nodes and bytes visited, which aliases can multiply. */
    const char *key;                         /* The top-level pair that is being read. */
    const yaml_node_t *value;
    const yaml_node_t *key_owners[SL_COUNT(known_keys)]; /* The mapping that first gave each key. */
} yaml_reader;

#define reject_node(reader, node, err, ...)                                                                  \
    (sl_error_set(err, __VA_ARGS__), sl_yaml_locate_error((reader)->file, (node)->start_mark, err))

/* NULL for a sequence or a mapping. */
static const char *get_scalar(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : nullptr;
}

static bool is_plain_scalar(const yaml_node_t *node)
{
    return get_scalar(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static bool is_null_node(const yaml_node_t *node)
{
    return is_plain_scalar(node) && is_null_text(get_scalar(node));
}

static bool is_merge_key(const yaml_node_t *node)
{
    return is_plain_scalar(node) && strcmp(get_scalar(node), "<<") == 0;
}

/* Every node is fetched here, so that alias expansion is bounded. */
static sl_status fetch_node(yaml_reader *reader, int id, const yaml_node_t **node, sl_error *err)
{
    *node = yaml_document_get_node(reader->document, id);
    reader->expanded_size += 1 + (get_scalar(*node) ? (*node)->data.scalar.length : 0);
    if (reader->expanded_size > reader->max_expanded_size)
        return reject_node(reader, *node, err, "aliases expand too far; write the values out");
    return SL_OK;
}

typedef sl_status pair_visitor(yaml_reader *reader, const yaml_node_t *mapping, const yaml_node_t *key,
                               const yaml_node_t *value, sl_error *err);

/* Visits the pairs of a mapping, then those that it merges, which is their order of precedence. */
static sl_status visit_pairs(yaml_reader *reader, const yaml_node_t *node, int depth, pair_visitor *visit,
                             sl_error *err)
{
    const yaml_node_t *key, *value;
    if (depth > SL_YAML_MAX_DEPTH)
        return reject_node(reader, node, err,
                           "merge keys form a cycle or nest too deeply; write the values out");
    if (depth && node->type == YAML_SEQUENCE_NODE) {
        for (auto item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++) {
            SL_TRY(fetch_node(reader, *item, &value, err));
            SL_TRY(visit_pairs(reader, value, depth + 1, visit, err));
        }
        return SL_OK;
    }
    if (node->type != YAML_MAPPING_NODE)
        return reject_node(reader, node, err,
                           "expected a mapping; write 'key: value', with a space after the colon");
    for (int merging = 0; merging < 2; merging++) {
        for (auto pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
            if (is_merge_key(yaml_document_get_node(reader->document, pair->key)) != merging)
                continue;
            SL_TRY(fetch_node(reader, pair->key, &key, err));
            SL_TRY(fetch_node(reader, pair->value, &value, err));
            SL_TRY(merging ? visit_pairs(reader, value, depth + 1, visit, err)
                           : visit(reader, node, key, value, err));
        }
    }
    return SL_OK;
}

/* Whether a backslash in double quotes became a character that the user did not mean, as in "images\val". */
static bool has_accidental_escape(const yaml_reader *reader, const yaml_node_t *node)
{
    const char *text = get_scalar(node);
    if (node->data.scalar.style != YAML_DOUBLE_QUOTED_SCALAR_STYLE)
        return false;
    if (strlen(text) != node->data.scalar.length)
        return true;
    /* The last three are \N, \L and \P. */
    return !sl_equals_ignore_case(reader->key, "names") &&
           (strpbrk(text, "\a\b\t\n\v\f\r\x1b") || strstr(text, "\xc2\x85") || strstr(text, "\xe2\x80\xa8") ||
            strstr(text, "\xe2\x80\xa9"));
}

static sl_status reject_item(const yaml_reader *reader, const yaml_node_t *node, sl_error *err)
{
    return reject_node(reader, node, err,
                       "cannot read '%.60s' in %s; write '- name' or '0: name' with equal indentation, and "
                       "quote punctuation",
                       get_scalar(node) ? get_scalar(node) : "[...]", reader->key);
}

static sl_status add_item(yaml_reader *reader, int64_t number, bool is_merged, const yaml_node_t *node,
                          sl_error *err)
{
    const char *text = get_scalar(node);
    /* YAML folds a misindented '- item' into the previous one. */
    if (!text || (is_plain_scalar(node) && node->end_mark.line > node->start_mark.line && strstr(text, " -")))
        return reject_item(reader, node, err);
    if (has_accidental_escape(reader, node))
        return reject_node(reader, node, err, "in %s, " SL_YAML_BACKSLASH_REMEDY, reader->key);
    return is_null_node(node)
               ? SL_OK
               : add_setting(reader->settings, (sl_yolo_setting){reader->key, text, number, is_merged}, err);
}

static sl_status add_numbered_item(yaml_reader *reader, const yaml_node_t *mapping, const yaml_node_t *key,
                                   const yaml_node_t *value, sl_error *err)
{
    int64_t number;
    if (!get_scalar(key) || !sl_parse_integer(get_scalar(key), &number) || number < 0)
        return reject_item(reader, key, err);
    return add_item(reader, number, mapping != reader->value, value, err);
}

static sl_status read_top_level_pair(yaml_reader *reader, const yaml_node_t *mapping, const yaml_node_t *key,
                                     const yaml_node_t *value, sl_error *err)
{
    int index = find_key_index(get_scalar(key));
    if (index < 0 || (reader->key_owners[index] && reader->key_owners[index] != mapping))
        return SL_OK;
    reader->key_owners[index] = mapping;
    reader->key = get_scalar(key);
    reader->value = value;
    if (value->type == YAML_MAPPING_NODE)
        return visit_pairs(reader, value, 0, add_numbered_item, err);
    if (value->type == YAML_SCALAR_NODE) {
        /* Lines such as '0:cat' and '-cat', which lack a space, would become one class name. */
        bool is_malformed_list = sl_equals_ignore_case(reader->key, "names") && is_plain_scalar(value) &&
                                 !is_null_node(value) && value->end_mark.line > key->end_mark.line;
        return is_malformed_list ? reject_item(reader, value, err) : add_item(reader, 0, false, value, err);
    }
    const yaml_node_item_t *items = value->data.sequence.items.start;
    for (int64_t i = 0; items + i < value->data.sequence.items.top; i++) {
        const yaml_node_t *item;
        SL_TRY(fetch_node(reader, items[i], &item, err));
        SL_TRY(add_item(reader, i, false, item, err));
    }
    return SL_OK;
}

static sl_status read_document(void *context, yaml_document_t *document, size_t file_size, sl_error *err)
{
    yaml_reader *reader = context;
    reader->document = document;
    reader->max_expanded_size = 4 * file_size + (64 << 10);
    memset(reader->key_owners, 0, sizeof reader->key_owners);
    const yaml_node_t *root = yaml_document_get_root_node(document);
    return is_null_node(root) ? SL_OK : visit_pairs(reader, root, 0, read_top_level_pair, err);
}

sl_status sl_yolo_settings_read(const sl_source_file *file, sl_yolo_settings *settings, sl_error *err)
{
    if (sl_has_extension(file->name, "data"))
        return sl_lines_visit(file, read_darknet_line, settings, err);
    return sl_yaml_visit_documents(file, read_document, &(yaml_reader){.file = file, .settings = settings},
                                   err);
}

static sl_status find_names_key(void *context, sl_line *line, sl_error *)
{
    bool *found = context;
    line->text[strcspn(line->text, ":")] = 0;
    *found = !line->indented && sl_equals_ignore_case(sl_trim_quotes(line->text), "names");
    return *found ? SL_END : SL_OK;
}

bool sl_is_yolo_config(const sl_source_file *file)
{
    sl_yolo_settings settings = {};
    sl_error ignored;
    sl_status status = sl_yolo_settings_read(file, &settings, &ignored);
    bool has_names = sl_yolo_settings_get(&settings, "names");
    sl_yolo_settings_free(&settings);
    if (has_names || status == SL_OK)
        return has_names;
    return status == SL_NO_MEMORY || sl_starts_with(sl_source_get_canonical_name(file).text, "data.") ||
           (sl_lines_visit(file, find_names_key, &has_names, &ignored) == SL_OK && has_names);
}

void sl_yolo_settings_free(sl_yolo_settings *settings)
{
    free(settings->items);
    sl_arena_free(&settings->memory);
    *settings = (sl_yolo_settings){0};
}

const char *sl_yolo_settings_get(const sl_yolo_settings *settings, const char *key)
{
    for (size_t i = 0; i < settings->count; i++)
        if (sl_equals_ignore_case(settings->items[i].key, key))
            return settings->items[i].value;
    return nullptr;
}
