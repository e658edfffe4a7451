/* Warns about data layer fields that have no effect. */
#ifndef SL_LOADER_IGNORED_FIELDS_H
#define SL_LOADER_IGNORED_FIELDS_H

#include "common/store/reader.h"
#include "formats/caffe/document.h"
#include "formats/caffe/schema/net.pb-c.h"

/* Logs a line for each that the layer sets. */
void sl_warn_ignored_fields(const sl_document *document, const Caffe__LayerParameter *layer,
                            const sl_store *store);

#endif
