#include "train/evaluation/id_map.h"

#include "common/base/path.h"

char *sl_id_map_get_stem(sl_arena *arena, const char *path)
{
    const char *name = sl_path_get_basename(path), *dot = strrchr(name, '.');
    char *stem = sl_arena_strndup(arena, name, dot ? (size_t)(dot - name) : strlen(name));
    for (char *at = stem; at && *at; at++)
        if ((unsigned char)*at < ' ') /* A line break would forge a detection. */
            *at = '_';
    return stem;
}

static sl_status add_image(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    sl_id_map *map = context;
    sl_bytes name = info->source.size ? info->source : info->key;
    const char *path = sl_arena_strndup(&map->arena, (const char *)name.data, name.size);
    if (path && !info->source.size &&
        path[strspn(path, "0123456789")] == '_') /* Caffe's keys are NUMBER_PATH. */
        path = strchr(path, '_') + 1;
    sl_id_map_image *image = &map->images[record];
    *image = (sl_id_map_image){.stem = path ? sl_id_map_get_stem(&map->arena, path) : nullptr,
                               .height = info->shape.height,
                               .width = info->shape.width};
    image->id = info->original_id.size ? sl_arena_strndup(&map->arena, (const char *)info->original_id.data,
                                                          info->original_id.size)
                                       : image->stem;
    return image->id && image->stem ? SL_OK : sl_fail_memory(err);
}

sl_status sl_id_map_run(const sl_detection_evaluator *evaluator,
                        sl_status (*callback)(sl_id_map *, const char *, sl_error *), const char *path,
                        sl_error *err)
{
    sl_id_map map = {.evaluator = evaluator};
    uint64_t records = sl_store_count_records(evaluator->store);
    map.images = sl_arena_alloc(&map.arena, records, sizeof *map.images);
    sl_status status =
        map.images ? sl_store_visit(evaluator->store, 0, records, add_image, &map, err) : sl_fail_memory(err);
    if (status == SL_OK)
        status = callback(&map, path, err);
    sl_arena_free(&map.arena);
    sl_buffer_free(&map.text);
    return status;
}
