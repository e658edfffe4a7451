/* Prints user-supplied text to stdout. Control characters are escaped as \xNN, so that a tab or a newline in
 * a name is not mistaken for a delimiter. */
#ifndef SL_BASE_PRINT_ESCAPED_H
#define SL_BASE_PRINT_ESCAPED_H

#include "common/base/buffer.h"

void sl_print_escaped_bytes(sl_bytes text);
/* `text` may be NULL. */
void sl_print_escaped_string(const char *text);

#endif
