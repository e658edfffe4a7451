/* Metadata of an exported net (preprocessing and class names), as JSON values. */
#ifndef SL_EXPORT_METADATA_H
#define SL_EXPORT_METADATA_H

#include "train/predict/deployment.h"

typedef struct sl_export_metadata_entry {
    const char *key, *json; /* One line of ASCII. */
} sl_export_metadata_entry;

typedef struct sl_export_metadata {
    sl_export_metadata_entry entries[6];
    size_t count;
} sl_export_metadata;

typedef struct sl_export_metadata_options {
    bool net_normalizes;   /* The exported net itself subtracts the mean and scales. */
    const char *mean_file; /* If not NULL, is recorded instead of the mean values. */
} sl_export_metadata_options;

/* The strings are allocated in `arena`. */
sl_status sl_export_metadata_build(const sl_deployment *deployment, sl_export_metadata_options options,
                                   sl_arena *arena, sl_export_metadata *metadata, sl_error *err);

/* For a deployment with image input: the mean that is subtracted from the cropped image. It has the image's
 * size, or is 1 x 1. The values are allocated in `arena`. */
sl_status sl_export_get_input_mean(const sl_deployment *deployment, sl_arena *arena, sl_mean *mean,
                                   sl_error *err);

#endif
