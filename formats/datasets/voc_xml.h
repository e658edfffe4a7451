/* Parses one Pascal VOC XML annotation. */
#ifndef SL_DATASETS_VOC_XML_H
#define SL_DATASETS_VOC_XML_H

#include "formats/datasets/sample_builder.h"

enum { SL_MAX_ANNOTATION_BYTES = 64000000 };

/* Sets the current sample's boxes and stated size. `filename`, which may be NULL, receives that tag's text.
 * SL_UNSUPPORTED means XML with another root element. */
sl_status sl_voc_read(sl_sample_builder *builder, const sl_source_file *file, sl_path *filename,
                      sl_error *err);

/* Whether the file starts like a VOC annotation. */
bool sl_is_voc_xml(const sl_source_file *file);

#endif
