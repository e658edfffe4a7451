/* Unescapes quoted strings: C escape sequences, and Windows paths with unescaped backslashes. */
#ifndef SL_CAFFE_TEXT_STRINGS_H
#define SL_CAFFE_TEXT_STRINGS_H

#include "formats/caffe/text/lexer.h"

/* Appends the unescaped value of the lexer's current token, a string, as a value of `field`. */
sl_status sl_string_unescape(const sl_lexer *lexer, const sl_field *field, sl_buffer *out, sl_error *err);

#endif
