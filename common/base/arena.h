/* Arena allocator: many allocations with one lifetime. A zeroed sl_arena is empty. Not thread-safe. */
#ifndef SL_BASE_ARENA_H
#define SL_BASE_ARENA_H

#include <stddef.h>

#include "common/platform/compiler.h"

typedef struct sl_arena {
    struct sl_arena_block *blocks;
} sl_arena;

/* Zeroed memory, aligned for any scalar. These return NULL only when memory runs out. */
void *sl_arena_alloc(sl_arena *arena, size_t count, size_t item_size);
char *sl_arena_strndup(sl_arena *arena, const char *text, size_t length);
char *sl_arena_printf(sl_arena *arena, const char *format, ...) SL_PRINTF(2, 3);

/* Frees everything; the arena can be used again. */
void sl_arena_free(sl_arena *arena);

#endif
