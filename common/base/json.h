/* JSON output for --json. */
#ifndef SL_BASE_JSON_H
#define SL_BASE_JSON_H

#include <jansson.h>

#include "common/base/error.h"

/* JSON has no NaN or infinity; those become null. */
json_t *sl_json_create_number(double value);

/* Prints `value` and a newline to stdout, and releases it. NULL is reported as out of memory. */
sl_status sl_json_print(json_t *value, sl_error *err);

#endif
