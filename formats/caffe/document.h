/* A parsed protobuf file (prototxt or binary): the root message, its arena and its source locations. */
#ifndef SL_CAFFE_DOCUMENT_H
#define SL_CAFFE_DOCUMENT_H

#include <protobuf-c/protobuf-c.h>

#include "common/base/buffer.h"
#include "formats/caffe/message/source_location.h"

typedef struct sl_document sl_document;

/* Reads protobuf text format. Errors give the line and column. A net, alone or inside a solver, is upgraded:
 * only `layer` is filled, and a net-level `input` becomes a leading Input layer. */
sl_status sl_document_read_text(const char *path, const ProtobufCMessageDescriptor *type,
                                sl_document **document, sl_error *err);
/* `name` replaces the path in error messages. */
sl_status sl_document_parse_text(const char *name, sl_bytes text, const ProtobufCMessageDescriptor *type,
                                 sl_document **document, sl_error *err);
/* Reads protobuf wire format. Nets are upgraded likewise. */
sl_status sl_document_read_binary(const char *path, const ProtobufCMessageDescriptor *type,
                                  sl_document **document, sl_error *err);
void sl_document_close(sl_document *document);

void *sl_document_get_root(const sl_document *document);
const char *sl_document_get_path(const sl_document *document);

/* Formats a source location as "net.prototxt:12:3": where `message` sets `field`, else where it starts
 * (`field` may be NULL), else just the path. */
sl_source_location sl_document_get_location(const sl_document *document, const void *message,
                                            const char *field);

/* Serializes `message` and writes it atomically. */
sl_status sl_message_write(const char *path, const ProtobufCMessage *message, sl_error *err);

#endif
