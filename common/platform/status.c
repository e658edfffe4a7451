#include "common/platform/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sl_error_set(sl_error *err, const char *format, ...)
{
    sl_error formatted; /* The arguments may point into *err. */
    va_list args;
    va_start(args, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, args);
    va_end(args);
    memcpy(err->message, formatted.message, strlen(formatted.message) + 1);
}
