/* Rejects augmentation settings that are out of range or contradictory, naming the line. */
#ifndef SL_LOADER_VALIDATE_TRANSFORM_H
#define SL_LOADER_VALIDATE_TRANSFORM_H

#include "formats/caffe/document.h"
#include "train/loader/geometry.h"

sl_status sl_transform_validate(const sl_document *document, const sl_geometry_settings *geometry_settings,
                                sl_error *err);

#endif
