/* Shared helpers for the commands that read a store. */
#include <inttypes.h>
#include <stdio.h>

#include "common/store/manifest.h"
#include "dbtool/shared/records.h"
#include "formats/caffe/record_image.h"

sl_status run_on_store(const sl_syntax *syntax, int argc, char **argv, store_action *action, void *settings,
                       sl_error *err)
{
    SL_TRY(sl_options_parse(syntax, &argc, argv, err));
    sl_store *store;
    SL_TRY(sl_store_open(argv[0], &store, err));
    sl_status status = action(store, argv, settings, err);
    sl_store_close(store);
    return status;
}

sl_status read_record(sl_store *store, uint64_t number, sl_buffer *value, sl_record *record, sl_error *err)
{
    SL_TRY(sl_store_read(store, number, value, err));
    sl_status status = sl_record_view(sl_buffer_get_bytes(value), record, err);
    return status == SL_OK ? SL_OK : fail_in_record(err, status, store, number);
}

/* Caffe's image converters write keys such as 00000042_cats/a.jpg. */
static sl_bytes parse_source_from_key(sl_bytes key)
{
    size_t digits = 0;
    while (digits < key.size && key.data[digits] >= '0' && key.data[digits] <= '9')
        digits++;
    if (digits < 8 || digits == key.size || key.data[digits] != '_')
        return (sl_bytes){0};
    return (sl_bytes){key.data + digits + 1, key.size - digits - 1};
}

sl_record_info describe_record(sl_bytes key, const sl_record *record)
{
    sl_record_info info = {.key = key,
                           .source = parse_source_from_key(key),
                           .label = record->datum.label,
                           .boxes = record->boxes,
                           .box_count = record->box_count};
    sl_error ignored;
    (void)sl_datum_get_shape(&record->datum, &info.shape, &ignored);
    return info;
}

sl_status classify_first_record(sl_store *store, sl_record_kind *kind, bool *detection, sl_error *err)
{
    sl_buffer value = {0};
    sl_record record = {0};
    sl_status status = read_record(store, 0, &value, &record, err);
    *kind = record.kind;
    *detection = record.detection;
    sl_record_free(&record);
    sl_buffer_free(&value);
    return status;
}

sl_status get_record_kind(sl_store *store, sl_record_kind *kind, sl_error *err)
{
    *kind = sl_store_get_summary(store)->kind;
    return sl_store_get_summary(store)->bare ? classify_first_record(store, kind, &(bool){0}, err) : SL_OK;
}

const char *get_content_name(sl_token_unit sequences)
{
    if (!sequences)
        return "images";
    return sequences == SL_TOKEN_WORDS ? "sequences of words" : "sequences of characters";
}

sl_status require_images(const sl_store *store, const char *task, sl_error *err)
{
    if (!sl_store_get_summary(store)->sequences)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: holds sequences, and %s needs images; see them with 'dbtool info', 'ls' and 'get'",
                   sl_store_get_path(store), task);
}

sl_status check_record_kind(const sl_record *record, sl_record_kind kind, sl_error *err)
{
    if (record->kind == kind)
        return SL_OK;
    return sl_fail(err, SL_INVALID, "it is of kind %s among records of kind %s; convert the data again",
                   sl_record_kind_get_name(record->kind), sl_record_kind_get_name(kind));
}

typedef struct bare_visitor {
    sl_store *store;
    sl_record_visitor *visit;
    void *context;
    sl_buffer value;
    sl_record record;
} bare_visitor;

static sl_status describe_bare_record(void *context, uint64_t record, const sl_record_info *info,
                                      sl_error *err)
{
    bare_visitor *bare = context;
    SL_TRY(read_record(bare->store, record, &bare->value, &bare->record, err));
    sl_record_info full = describe_record(info->key, &bare->record);
    return bare->visit(bare->context, record, &full, err);
}

sl_status describe_records(sl_store *store, uint64_t first, uint64_t count, sl_record_visitor *visit,
                           void *context, sl_error *err)
{
    if (!sl_store_get_summary(store)->bare)
        return sl_store_visit(store, first, count, visit, context, err);
    bare_visitor bare = {.store = store, .visit = visit, .context = context};
    sl_status status = sl_store_visit(store, first, count, describe_bare_record, &bare, err);
    sl_buffer_free(&bare.value);
    sl_record_free(&bare.record);
    return status;
}

const char *get_class_name(const sl_store_summary *summary, int32_t label)
{
    return label >= 0 && (size_t)label < summary->class_count ? summary->class_names[label] : nullptr;
}
