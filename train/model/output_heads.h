/* Retargets the classification heads, the layers whose sizes depend on the class count. They are found by
 * walking back from each consumer of class scores through pass-through layers. */
#ifndef SL_MODEL_OUTPUT_HEADS_H
#define SL_MODEL_OUTPUT_HEADS_H

#include "common/base/buffer.h"
#include "formats/caffe/document.h"
#include "formats/caffe/schema/net.pb-c.h"

/* Resizes the heads in every phase, and logs the changes. */
sl_status sl_heads_retarget(const sl_document *document, Caffe__NetParameter *net, int classes,
                            sl_error *err);

/* Dry run: appends one line per change to *text. */
sl_status sl_heads_list_changes(const sl_document *document, const Caffe__NetParameter *net, int classes,
                                sl_buffer *text, sl_error *err);

#endif
