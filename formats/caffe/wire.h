/* Parses protobuf's binary wire format with protobuf-c, within a memory budget. */
#ifndef SL_CAFFE_WIRE_H
#define SL_CAFFE_WIRE_H

#include "formats/caffe/message/reflection.h"

/* Protobuf's own limit, and so Caffe's. */
#define SL_WIRE_MAX_BYTES INT32_MAX

/* Sets the document's root, which does not borrow `bytes`. */
sl_status sl_wire_parse(sl_document *document, sl_bytes bytes, const sl_message_type *type, sl_error *err);

#endif
