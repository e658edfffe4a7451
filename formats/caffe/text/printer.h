/* Prints any message in protobuf's text format (prototxt) by reflection. */
#ifndef SL_CAFFE_TEXT_PRINTER_H
#define SL_CAFFE_TEXT_PRINTER_H

#include <protobuf-c/protobuf-c.h>

#include "common/base/buffer.h"
#include "common/base/string_utils.h"

/* Appends the fields that are set, one value per line, in ASCII. The values round-trip through the parser. */
sl_status sl_text_format_print(const ProtobufCMessage *message, sl_buffer *text, sl_error *err);

/* Formats `value` with the fewest digits that round-trip as a double or, if `single_precision`, as a
 * float. */
sl_short_text sl_format_float(double value, bool single_precision);

#endif
