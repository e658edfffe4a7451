#ifndef SL_PLATFORM_UNICODE_H
#define SL_PLATFORM_UNICODE_H

#include <stddef.h>

/* Converts a wide string to UTF-8. False if the result exceeds `capacity`. */
bool sl_convert_wide_to_utf8(const wchar_t *wide, char *text, size_t capacity);

#endif
