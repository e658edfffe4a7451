/* Parses scalar field values in protobuf's text format. */
#ifndef SL_CAFFE_TEXT_SCALARS_H
#define SL_CAFFE_TEXT_SCALARS_H

#include "formats/caffe/text/lexer.h"

typedef union sl_scalar {
    int32_t int32; /* Also enums and booleans. */
    uint32_t uint32;
    int64_t int64;
    float float32;
    double float64;
    char *string;
    ProtobufCBinaryData bytes;
} sl_scalar;

/* Reads one value and advances past it. The document owns strings. `scratch` is reused between calls. */
sl_status sl_scalar_read(sl_lexer *lexer, const sl_field *field, sl_buffer *scratch, sl_scalar *value,
                         sl_error *err);

#endif
