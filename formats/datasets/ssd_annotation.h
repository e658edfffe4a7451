/* Reads the annotation files (XML, JSON or text) that Caffe-SSD's lists refer to. */
#ifndef SL_DATASETS_SSD_ANNOTATION_H
#define SL_DATASETS_SSD_ANNOTATION_H

#include "formats/datasets/sample_builder.h"

/* Sets the current sample's boxes and stated size. */
sl_status sl_ssd_annotation_read(sl_sample_builder *builder, const sl_source_file *file, sl_error *err);

#endif
