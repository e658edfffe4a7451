#include <inttypes.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/utf8.h"
#include "train/evaluation/id_map.h"
#include "train/evaluation/results.h"

/* `records_by_name` maps ids and file names to record indices; null marks a name that two records share. */
static bool add_record_name(json_t *records_by_name, const char *name, uint64_t record)
{
    const json_t *existing = json_object_get(records_by_name, name);
    bool ambiguous =
        existing && (!json_is_integer(existing) || (uint64_t)json_integer_value(existing) != record);
    return json_object_set_new_nocheck(records_by_name, name,
                                       ambiguous ? json_null() : json_integer((json_int_t)record)) == 0;
}

static sl_status find_record(sl_id_map *map, const json_t *records_by_name, const json_t *id,
                             uint64_t *record, sl_error *err)
{
    const char *name = json_is_string(id)
                           ? json_string_value(id)
                           : sl_arena_printf(&map->arena, "%" PRId64, (int64_t)json_integer_value(id));
    const char *stem = name ? sl_id_map_get_stem(&map->arena, name) : nullptr;
    if (!stem)
        return sl_fail_memory(err);
    const json_t *match = json_object_get(records_by_name, name) ? json_object_get(records_by_name, name)
                                                                 : json_object_get(records_by_name, stem);
    *record = (uint64_t)json_integer_value(match);
    if (json_is_integer(match) && (json_is_string(id) || json_is_integer(id)))
        return SL_OK;
    return sl_fail(err, SL_INVALID, "%s has %s image '%s'; give the id or file name of one of its images",
                   sl_store_get_path(map->evaluator->store), match ? "more than one" : "no", name);
}

static sl_status read_detection(sl_id_map *map, const json_t *records_by_name, json_t *entry, sl_detection *d,
                                sl_error *err)
{
    json_t *id, *category;
    double x, y, width, height, score;
    json_error_t json_error;
    if (json_unpack_ex(entry, &json_error, 0, "{so so s[FFFF!] sF}", "image_id", &id, "category_id",
                       &category, "bbox", &x, &y, &width, &height, "score", &score))
        return sl_fail(err, SL_INVALID, "%s; each needs image_id, category_id, bbox and score",
                       json_error.text);
    *d = (sl_detection){.label = -1,
                        .score = (float)score,
                        .box = {(float)x, (float)y, (float)(x + width), (float)(y + height)}};
    const sl_ap_result *result = &map->evaluator->result;
    for (const sl_class_ap *row = result->classes; row < result->classes + result->class_count; row++)
        if (json_is_string(category)
                ? strcmp(json_string_value(category), row->name) == 0
                : json_integer_value(category) == sl_id_map_get_category_id(map->evaluator, row->label))
            d->label = row->label;
    if (d->label < 0)
        return sl_fail(err, SL_INVALID,
                       "its category is not one of the store's; give a category's id or name");
    return find_record(map, records_by_name, id, &d->record, err);
}

static int compare_by_record(const void *left, const void *right)
{
    const sl_detection *a = left, *b = right;
    if (a->record != b->record)
        return a->record < b->record ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static sl_status evaluate_list(sl_id_map *map, const char *path, const json_t *list, json_t *records_by_name,
                               sl_error *err)
{
    sl_detection_evaluator *evaluator = (sl_detection_evaluator *)map->evaluator;
    uint64_t records = sl_store_count_records(evaluator->store);
    size_t count = json_array_size(list);
    sl_detection *detections = sl_arena_alloc(&map->arena, count, sizeof *detections);
    for (uint64_t record = 0; record < records; record++)
        if (!detections || !add_record_name(records_by_name, map->images[record].id, record) ||
            !add_record_name(records_by_name, map->images[record].stem, record))
            return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        sl_status status = read_detection(map, records_by_name, json_array_get(list, i), &detections[i], err);
        if (status != SL_OK)
            return sl_fail_with_prefix(err, status, "%s: detection %zu", path, i);
        detections[i].order = (uint32_t)i;
    }
    qsort(detections, count, sizeof *detections, compare_by_record);
    for (uint64_t record = 0, next = 0; record < records; record++) {
        for (; next < count && detections[next].record == record; next++)
            SL_TRY(sl_detection_evaluator_add(evaluator, detections[next], err));
        SL_TRY(sl_detection_evaluator_end_record(evaluator, record, map->images[record].height,
                                                 map->images[record].width, err));
    }
    return SL_OK;
}

static sl_status evaluate_file(sl_id_map *map, const char *path, sl_error *err)
{
    SL_TRY(sl_read_file(path, INT32_MAX, &map->text, err));
    size_t bom_size = sl_get_byte_order_mark_size(sl_buffer_get_bytes(&map->text));
    json_error_t json_error;
    json_t *list =
               json_loadb((const char *)map->text.data + bom_size, map->text.size - bom_size, 0, &json_error),
           *records_by_name = json_object();
    sl_status status = json_is_array(list)
                           ? evaluate_list(map, path, list, records_by_name, err)
                           : sl_fail(err, SL_INVALID, "%s:%d: %s; give a JSON list of detections", path,
                                     list ? 1 : json_error.line, list ? "not a list" : json_error.text);
    json_decref(records_by_name);
    json_decref(list);
    return status;
}

sl_status sl_results_evaluate_coco(sl_detection_evaluator *evaluator, const char *path, sl_error *err)
{
    return sl_id_map_run(evaluator, evaluate_file, path, err);
}
