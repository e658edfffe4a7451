/* Serializes and parses a manifest as JSON with a checksum trailer. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/store/checksum.h"
#include "common/store/manifest.h"

#define FORMAT_NAME "shardline-store"
/* The file ends with this, which holds the checksum of every byte before it. */
#define TRAILER_FORMAT ",\n \"checksum\": \"%s\"\n}\n"
enum {
    FORMAT_VERSION = 1,
    HEX_DIGITS = 16,
    TRAILER_BYTES = sizeof TRAILER_FORMAT - sizeof "%s" + HEX_DIGITS
};
enum { MAX_MANIFEST_BYTES = 256 << 20 };

static sl_short_text format_hex(uint64_t value)
{
    sl_short_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, value);
    return hex;
}

/* Jansson accepts NULL for an array or an item, and frees the item on failure. */
static json_t *append_item(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

static json_t *serialize_shard(const sl_shard_entry *shard, size_t shard_index)
{
    return json_pack("{ss sI sI ss sI ss}", "path", sl_shard_format_name(shard_index).text, "records",
                     (json_int_t)shard->records, "bytes", (json_int_t)shard->digest.bytes, "digest",
                     format_hex(shard->digest.hash).text, "index_bytes", (json_int_t)shard->index_bytes,
                     "identity", format_hex(shard->identity).text);
}

json_t *sl_manifest_to_json(const sl_manifest *manifest)
{
    const sl_store_summary *summary = &manifest->summary;
    json_t *classes = json_array(), *labels = json_array(), *shards = json_array();
    for (size_t i = 0; i < summary->class_count; i++)
        classes = append_item(classes, json_string(summary->class_names[i]));
    bool has_ids = summary->class_count && summary->class_ids.count == summary->class_count;
    json_t *ids = has_ids ? json_array() : nullptr;
    for (size_t i = 0; ids && i < summary->class_count; i++)
        ids = append_item(ids, json_integer(summary->class_ids.ids[i]));
    for (size_t i = 0; i < summary->label_count; i++)
        labels = append_item(labels, json_pack("{si sI}", "label", summary->labels[i].label, "count",
                                               (json_int_t)summary->labels[i].count));
    for (size_t i = 0; i < manifest->shard_count; i++)
        shards = append_item(shards, serialize_shard(&manifest->shards[i], i));
    json_t *tokens = summary->sequences ? json_integer((json_int_t)summary->tokens) : nullptr;
    json_t *root = json_pack(
        "{ss si ss ss sI sI sI s{si si si} sb ss* so* ss* so so* so so}", "format", FORMAT_NAME, "version",
        FORMAT_VERSION, "backend", manifest->backend->name, "kind", sl_record_kind_get_name(summary->kind),
        "shard_size", (json_int_t)manifest->shard_size, "records", (json_int_t)summary->records, "boxes",
        (json_int_t)summary->boxes, "shape", "channels", summary->shape.channels, "height",
        summary->shape.height, "width", summary->shape.width, "rgb", summary->rgb, "sequences",
        sl_token_unit_get_name(summary->sequences), "tokens", tokens, "split", manifest->split, "classes",
        classes, "class_ids", ids, "labels", labels, "shards", shards);
    /* Jansson silently omits an optional field when out of memory. */
    if ((!summary->sequences || (json_object_get(root, "sequences") && tokens)) &&
        (!manifest->split || json_object_get(root, "split")) && (!has_ids || ids))
        return root;
    json_decref(root);
    return nullptr;
}

static sl_short_text format_trailer(const uint8_t *text, size_t size)
{
    sl_short_text trailer;
    char hex[HEX_DIGITS + 1];
    memcpy(hex, format_hex(sl_checksum_bytes((sl_bytes){text, size}, 0)).text, sizeof hex);
    snprintf(trailer.text, sizeof trailer.text, TRAILER_FORMAT, hex);
    return trailer;
}

static sl_status serialize_manifest(const json_t *root, sl_buffer *text, sl_error *err)
{
    size_t size = json_dumpb(root, nullptr, 0, JSON_INDENT(1));
    if (!size)
        return sl_fail(err, SL_INVALID, "a class name is not UTF-8, or memory ran out");
    if (size > MAX_MANIFEST_BYTES - TRAILER_BYTES)
        return sl_fail(err, SL_INVALID, "the class names exceed the manifest size limit; use shorter ones");
    SL_TRY(sl_buffer_resize(text, size, err));
    if (json_dumpb(root, (char *)text->data, size, JSON_INDENT(1)) != size)
        return sl_fail_memory(err);
    text->size -= strlen("\n}");
    return sl_buffer_append(text, format_trailer(text->data, text->size).text, TRAILER_BYTES, err);
}

sl_status sl_manifest_write(const char *store, const sl_manifest *manifest, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, store, SL_MANIFEST_FILE, err));
    json_t *root = sl_manifest_to_json(manifest);
    sl_buffer text = {0};
    sl_status status = serialize_manifest(root, &text, err);
    if (status == SL_OK)
        status = sl_write_file(path.text, sl_buffer_get_bytes(&text), err);
    json_decref(root);
    sl_buffer_free(&text);
    return status;
}

static sl_status fail_invalid_field(const char *field_name, sl_error *err)
{
    return sl_fail(err, SL_CORRUPT, "has bad %s; restore it from a copy or import the data again",
                   field_name);
}

static bool parse_hex(const char *text, uint64_t *value)
{
    *value = strtoull(text, nullptr, 16);
    return strcmp(text, format_hex(*value).text) == 0;
}

static sl_status parse_shards(json_t *shards, sl_manifest *manifest, sl_error *err)
{
    uint64_t total = 0;
    for (size_t i = 0; i < json_array_size(shards); i++) {
        const char *path, *digest, *identity;
        json_int_t records, bytes, index_bytes;
        if (json_unpack(json_array_get(shards, i), "{ss sI sI ss sI ss}", "path", &path, "records", &records,
                        "bytes", &bytes, "digest", &digest, "index_bytes", &index_bytes, "identity",
                        &identity))
            return fail_invalid_field("shards", err);
        sl_shard_entry shard = {.first_record = total,
                                .records = (uint64_t)records,
                                .digest.bytes = (uint64_t)bytes,
                                .index_bytes = (uint64_t)index_bytes};
        if (i == SL_MAX_SHARDS || !sl_shard_entry_is_valid(&shard) ||
            strcmp(path, sl_shard_format_name(i).text) != 0 || !parse_hex(digest, &shard.digest.hash) ||
            !parse_hex(identity, &shard.identity))
            return fail_invalid_field("shards", err);
        SL_TRY(sl_manifest_add_shard(manifest, &shard, err));
        total += shard.records;
    }
    return total && total == manifest->summary.records ? SL_OK : fail_invalid_field("record counts", err);
}

static sl_status parse_classes(json_t *classes, sl_manifest *manifest, sl_error *err)
{
    size_t count = json_array_size(classes);
    const char **names = sl_arena_alloc(&manifest->names, count + 1, sizeof *names);
    if (!names)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (!name)
            return fail_invalid_field("classes", err);
        names[i] = sl_arena_strndup(&manifest->names, name, strlen(name));
        if (!names[i])
            return sl_fail_memory(err);
    }
    manifest->summary.class_names = names;
    manifest->summary.class_count = count;
    return SL_OK;
}

static sl_status parse_class_ids(json_t *list, sl_manifest *manifest, sl_error *err)
{
    size_t count = json_array_size(list);
    int64_t *ids = sl_arena_alloc(&manifest->names, count, sizeof *ids);
    if (!ids)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        ids[i] = json_integer_value(json_array_get(list, i));
    manifest->summary.class_ids = (sl_class_ids){ids, count};
    return SL_OK;
}

static sl_status parse_labels(json_t *labels, sl_manifest *manifest, sl_error *err)
{
    for (size_t i = 0; i < json_array_size(labels); i++) {
        json_int_t label, count;
        /* Unsorted labels would make insertion quadratic. */
        if (json_unpack(json_array_get(labels, i), "{sI sI}", "label", &label, "count", &count) ||
            count < 1 || label < INT32_MIN || label > INT32_MAX ||
            (i && label <= manifest->labels[i - 1].label))
            return fail_invalid_field("labels", err);
        SL_TRY(sl_manifest_count_label(manifest, (int32_t)label, (uint64_t)count, err));
    }
    return SL_OK;
}

static sl_status parse_fields(json_t *root, sl_manifest *manifest, sl_error *err)
{
    sl_store_summary *summary = &manifest->summary;
    const char *backend, *kind;
    json_int_t shard_size, records, boxes;
    json_t *classes, *labels, *shards;
    int rgb;
    if (json_unpack(root, "{ss ss sI sI sI s{si si si} sb so so so}", "backend", &backend, "kind", &kind,
                    "shard_size", &shard_size, "records", &records, "boxes", &boxes, "shape", "channels",
                    &summary->shape.channels, "height", &summary->shape.height, "width",
                    &summary->shape.width, "rgb", &rgb, "classes", &classes, "labels", &labels, "shards",
                    &shards))
        return fail_invalid_field("fields", err);
    json_int_t tokens = json_integer_value(json_object_get(root, "tokens"));
    if (shard_size < 0 || boxes < 0 || tokens < 0 || summary->shape.channels < 0 ||
        summary->shape.height < 0 || summary->shape.width < 0)
        return fail_invalid_field("sizes", err);
    SL_TRY(sl_store_find_backend(backend, &manifest->backend, err));
    summary->backend = manifest->backend->name;
    summary->kind =
        strcmp(kind, sl_record_kind_get_name(SL_RECORD_DATUM)) ? SL_RECORD_ANNOTATED_DATUM : SL_RECORD_DATUM;
    if (strcmp(kind, sl_record_kind_get_name(summary->kind)) != 0)
        return sl_fail(err, SL_UNSUPPORTED, "its records are of kind '%s'; use a newer Shardline", kind);
    manifest->shard_size = (uint64_t)shard_size;
    summary->records = (uint64_t)records;
    summary->boxes = (uint64_t)boxes;
    summary->rgb = rgb;
    summary->sequences = sl_token_unit_parse(json_string_value(json_object_get(root, "sequences")));
    summary->tokens = (uint64_t)tokens;
    const char *split = json_string_value(json_object_get(root, "split"));
    manifest->split = split ? sl_arena_strndup(&manifest->names, split, strlen(split)) : nullptr;
    if (split && !manifest->split)
        return sl_fail_memory(err);
    SL_TRY(parse_classes(classes, manifest, err));
    SL_TRY(parse_class_ids(json_object_get(root, "class_ids"), manifest, err));
    SL_TRY(parse_labels(labels, manifest, err));
    return parse_shards(shards, manifest, err);
}

/* Every version ends with the same trailer, so corruption is never mistaken for a newer format. */
static sl_status parse_manifest(const sl_buffer *text, sl_manifest *manifest, sl_error *err)
{
    size_t body_size = text->size - TRAILER_BYTES;
    if (text->size < TRAILER_BYTES ||
        memcmp(text->data + body_size, format_trailer(text->data, body_size).text, TRAILER_BYTES) != 0)
        return sl_fail(
            err, SL_CORRUPT,
            "fails its checksum, so it is corrupt or was edited; restore it from a copy or import the "
            "data again");
    json_t *root = json_loadb((const char *)text->data, text->size, 0, nullptr);
    const char *format;
    json_int_t version;
    sl_status status;
    if (json_unpack(root, "{ss sI}", "format", &format, "version", &version) ||
        strcmp(format, FORMAT_NAME) != 0)
        status = fail_invalid_field("syntax", err);
    else if (version != FORMAT_VERSION)
        status = sl_fail(err, SL_UNSUPPORTED, "is of format version %" PRId64 "; use a newer Shardline",
                         (int64_t)version);
    else
        status = parse_fields(root, manifest, err);
    json_decref(root);
    return status;
}

sl_status sl_manifest_read(const char *store, sl_manifest *manifest, sl_error *err)
{
    *manifest = (sl_manifest){0};
    sl_path path;
    SL_TRY(sl_path_join(&path, store, SL_MANIFEST_FILE, err));
    sl_buffer text = {0};
    sl_status status = sl_read_file(path.text, MAX_MANIFEST_BYTES, &text, err);
    if (status == SL_OK) {
        status = parse_manifest(&text, manifest, err);
        if (status != SL_OK)
            sl_error_add_prefix(err, "%s", path.text);
    }
    sl_buffer_free(&text);
    return status;
}

/* The manifest as a whole may no longer be valid JSON. */
static json_t *extract_field(const sl_buffer *text, const char *key)
{
    const char *match = text->size ? strstr((const char *)text->data, key) : nullptr;
    return match ? json_loads(match + strlen(key), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, nullptr)
                 : nullptr;
}

sl_status sl_manifest_recover(const char *path, sl_manifest *manifest, sl_error *err)
{
    sl_buffer text = {0};
    if (sl_read_file(path, MAX_MANIFEST_BYTES, &text, err) != SL_OK)
        text.size = 0;
    json_t *rgb = extract_field(&text, "\"rgb\":"), *classes = extract_field(&text, "\"classes\":");
    json_t *unit = extract_field(&text, "\"sequences\":");
    manifest->summary.rgb = json_is_true(rgb);
    manifest->summary.sequences = sl_token_unit_parse(json_string_value(unit));
    sl_status status = parse_classes(classes, manifest, err);
    json_decref(rgb);
    json_decref(classes);
    json_decref(unit);
    sl_buffer_free(&text);
    return status == SL_CORRUPT ? SL_OK : status;
}
