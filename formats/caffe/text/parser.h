/* Parses protobuf's text format (prototxt) into protobuf-c messages by reflection. */
#ifndef SL_CAFFE_TEXT_PARSER_H
#define SL_CAFFE_TEXT_PARSER_H

#include "formats/caffe/message/reflection.h"

/* Sets the document's root, and records the source position of each message and field. */
sl_status sl_text_format_parse(sl_document *document, sl_bytes text, const sl_message_type *type,
                               sl_error *err);

#endif
