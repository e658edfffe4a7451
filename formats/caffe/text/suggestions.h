/* "Did you mean" suggestions for unknown prototxt fields and enum values. Each is empty or starts with ";
 * ". */
#ifndef SL_CAFFE_TEXT_SUGGESTIONS_H
#define SL_CAFFE_TEXT_SUGGESTIONS_H

#include "formats/caffe/text/lexer.h"

typedef struct sl_suggestion {
    char text[256];
} sl_suggestion;

/* A message being parsed, linked to its enclosing messages. */
typedef struct sl_parse_scope {
    const struct sl_parse_scope *parent;
    ProtobufCMessage *message;
    const char *name; /* Of the field that contains it. NULL for the root. */
    sl_position start;
    int depth;
} sl_parse_scope;

sl_suggestion sl_suggest_field(const sl_parse_scope *scope, const char *unknown);
sl_suggestion sl_suggest_enum_value(const ProtobufCEnumDescriptor *type, const sl_token *unknown);

#endif
