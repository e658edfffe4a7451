#include "common/base/json.h"

#include <math.h>
#include <stdio.h>

json_t *sl_json_create_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

sl_status sl_json_print(json_t *value, sl_error *err)
{
    if (!value)
        return sl_fail_memory(err);
    int failed = json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (failed || putchar('\n') == EOF)
        return sl_fail(err, SL_IO, "cannot write the result to standard output; is the disk full?");
    return SL_OK;
}
