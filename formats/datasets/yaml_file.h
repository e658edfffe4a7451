/* Parses a YAML file with libyaml, within limits that bound its time and memory. */
#ifndef SL_DATASETS_YAML_FILE_H
#define SL_DATASETS_YAML_FILE_H

#include <yaml.h>

#include "formats/datasets/decompress.h"

#define SL_YAML_BACKSLASH_REMEDY                                                                             \
    "a backslash in double quotes starts an escape, so use single quotes or forward slashes"

enum { SL_YAML_MAX_DEPTH = 100 };

/* Visits each document of the file; it is valid during the visit only. Aliases are not expanded, so its nodes
 * may be shared or form cycles. `file_size` is in bytes, after decompression. */
typedef sl_status sl_yaml_visitor(void *context, yaml_document_t *document, size_t file_size, sl_error *err);
sl_status sl_yaml_visit_documents(const sl_source_file *file, sl_yaml_visitor *visit, void *context,
                                  sl_error *err);

/* Returns SL_INVALID, after prefixing the message in `err` with the file and the line of `mark`. */
sl_status sl_yaml_locate_error(const sl_source_file *file, yaml_mark_t mark, sl_error *err);

#endif
