/* JSON string and array builders. Each returns NULL only when out of memory. */
#ifndef SL_BASE_JSON_BUILDERS_H
#define SL_BASE_JSON_BUILDERS_H

#include "common/base/buffer.h"
#include "common/base/json.h"

/* Keys and paths need not be valid UTF-8; in those that are not, non-ASCII bytes become \xNN. */
json_t *sl_json_from_bytes(sl_bytes text);
json_t *sl_json_from_string(const char *text);

/* Takes ownership of both, and returns `list`. Either may be NULL from an earlier failure. */
json_t *sl_json_append(json_t *list, json_t *item);

#endif
