#ifndef SL_BASE_UTF8_H
#define SL_BASE_UTF8_H

#include "common/base/buffer.h"

/* UTF-8 validation, as strict as JSON: no overlong encodings, no surrogates, and nothing above U+10FFFF. */
bool sl_is_utf8(const char *text);

/* The number of bytes to skip: 3 if `text` starts with a UTF-8 byte order mark (BOM), else 0. */
size_t sl_get_byte_order_mark_size(sl_bytes text);

#endif
