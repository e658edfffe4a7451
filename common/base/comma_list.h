/* Splits comma-separated lists. */
#ifndef SL_BASE_COMMA_LIST_H
#define SL_BASE_COMMA_LIST_H

#include "common/base/arena.h"
#include "common/base/error.h"

/* Allocates *items in `arena`. A NULL `list` has no items. */
sl_status sl_split_comma_list(const char *list, sl_arena *arena, char ***items, size_t *count, sl_error *err);

#endif
