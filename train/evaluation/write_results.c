#include <ctype.h>

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "train/evaluation/id_map.h"
#include "train/evaluation/results.h"

/* Uses the label instead of a class name that could escape the directory, is not a valid file name, or
 * collides with an earlier one on Windows. */
static sl_status format_class_path(sl_path *path, const char *directory, const sl_class_ap *first,
                                   const sl_class_ap *row, sl_error *err)
{
    bool is_safe = strlen(row->name) < 100;
    for (const char *at = row->name; *at; at++)
        is_safe &= (unsigned char)*at >= ' ' && !strchr("/\\:*?\"<>|", *at);
    for (; first < row; first++)
        is_safe &= !sl_equals_ignore_case(first->name, row->name);
    return is_safe ? sl_path_format(path, err, "%s/comp4_det_test_%s.txt", directory, row->name)
                   : sl_path_format(path, err, "%s/comp4_det_test_label %d.txt", directory, row->label);
}

static sl_status write_voc(sl_id_map *map, const char *directory, sl_error *err)
{
    const sl_ap_result *result = &map->evaluator->result;
    SL_TRY(sl_make_directories(directory, err));
    size_t next = 0;
    for (const sl_class_ap *row = result->classes; row < result->classes + result->class_count; row++) {
        map->text.size = 0;
        for (; next < map->evaluator->count && map->evaluator->detections[next].label == row->label; next++) {
            const sl_detection *d = &map->evaluator->detections[next];
            SL_TRY(sl_buffer_printf(&map->text, err, "%s %g %.2f %.2f %.2f %.2f\n",
                                    map->images[d->record].stem, d->score, d->box.x1, d->box.y1, d->box.x2,
                                    d->box.y2));
        }
        sl_path path;
        SL_TRY(format_class_path(&path, directory, result->classes, row, err));
        SL_TRY(sl_write_file(path.text, sl_buffer_get_bytes(&map->text), err));
    }
    return SL_OK;
}

static int append_text(const char *text, size_t size, void *buffer)
{
    sl_error ignored;
    return sl_buffer_append(buffer, text, size, &ignored) == SL_OK ? 0 : -1;
}

static sl_status write_coco(sl_id_map *map, const char *path, sl_error *err)
{
    SL_TRY(sl_buffer_printf(&map->text, err, "["));
    for (size_t i = 0; i < map->evaluator->count; i++) {
        const sl_detection *d = &map->evaluator->detections[i];
        const char *id = map->images[d->record].id;
        int64_t number;
        bool numeric = sl_parse_integer(id, &number) && isdigit((unsigned char)*id) && (*id != '0' || !id[1]);
        SL_TRY(sl_buffer_printf(&map->text, err, i ? ",\n" : "\n"));
        json_t *entry = json_pack(
            "{so sI s[ffff] so}", "image_id", numeric ? json_integer(number) : json_string(id), "category_id",
            (json_int_t)sl_id_map_get_category_id(map->evaluator, d->label), "bbox", d->box.x1, d->box.y1,
            d->box.x2 - d->box.x1, d->box.y2 - d->box.y1, "score", sl_json_create_number(d->score));
        int failed = !entry || json_dump_callback(entry, append_text, &map->text, JSON_REAL_PRECISION(7));
        json_decref(entry);
        if (failed)
            return sl_fail(err, SL_INVALID,
                           "%s: a detection in '%s' cannot be put in JSON; is its name UTF-8?", path, id);
    }
    SL_TRY(sl_buffer_printf(&map->text, err, "\n]\n"));
    return sl_write_file(path, sl_buffer_get_bytes(&map->text), err);
}

sl_status sl_results_write_voc(const sl_detection_evaluator *evaluator, const char *directory, sl_error *err)
{
    return sl_id_map_run(evaluator, write_voc, directory, err);
}

sl_status sl_results_write_coco(const sl_detection_evaluator *evaluator, const char *path, sl_error *err)
{
    return sl_id_map_run(evaluator, write_coco, path, err);
}
