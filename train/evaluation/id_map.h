/* Maps a store's records and labels to the image and category ids of result files. */
#ifndef SL_EVALUATION_ID_MAP_H
#define SL_EVALUATION_ID_MAP_H

#include "train/evaluation/detection_evaluator.h"

typedef struct sl_id_map_image {
    const char *id, *stem;
    int height, width;
} sl_id_map_image;

typedef struct sl_id_map {
    const sl_detection_evaluator *evaluator;
    sl_id_map_image *images; /* By record. */
    sl_arena arena;
    sl_buffer text;
} sl_id_map;

/* Builds the id map of the evaluator's store, passes it to `callback`, and frees it. */
sl_status sl_id_map_run(const sl_detection_evaluator *evaluator,
                        sl_status (*callback)(sl_id_map *, const char *, sl_error *), const char *path,
                        sl_error *err);

/* A file's name without its directory and extension. NULL if memory runs out. */
char *sl_id_map_get_stem(sl_arena *arena, const char *path);

static inline int64_t sl_id_map_get_category_id(const sl_detection_evaluator *evaluator, int32_t label)
{
    return sl_get_class_id(sl_store_get_summary(evaluator->store), label);
}

#endif
