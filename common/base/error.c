#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void sl_error_add_prefix(sl_error *err, const char *format, ...)
{
    sl_error context;
    va_list args;
    va_start(args, format);
    vsnprintf(context.message, sizeof context.message, format, args);
    va_end(args);
    sl_error_set(err, "%s: %s", context.message, err->message);
}
