/* Darknet's .data file and Ultralytics' data.yaml. */
#ifndef SL_DATASETS_YOLO_CONFIG_H
#define SL_DATASETS_YOLO_CONFIG_H

#include "common/base/arena.h"
#include "formats/datasets/decompress.h"

typedef struct sl_yolo_setting {
    const char *key, *value;
    int64_t number; /* Its key in a map, else its index in its list. */
    bool is_merged; /* From a merge key, so it does not replace an earlier item of its number. */
} sl_yolo_setting;

/* All zeros is empty. A list or a map gives one setting for each item; merged items come last. */
typedef struct sl_yolo_settings {
    sl_yolo_setting *items;
    size_t count, capacity;
    sl_arena memory;
} sl_yolo_settings;

/* Keeps only names, path, kpt_shape and the splits. Free the settings even on failure. */
sl_status sl_yolo_settings_read(const sl_source_file *file, sl_yolo_settings *settings, sl_error *err);
void sl_yolo_settings_free(sl_yolo_settings *settings);

/* Whether `file` names classes, or is a malformed file that was meant to, whose error must then be reported.
 */
bool sl_is_yolo_config(const sl_source_file *file);

/* The first value, or NULL. */
const char *sl_yolo_settings_get(const sl_yolo_settings *settings, const char *key);

#endif
