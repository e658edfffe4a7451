#include "common/base/arena.h"

#include <stdarg.h>
#include <stdckdint.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/checked_math.h"

enum { ALIGNMENT = 16, BLOCK_BYTES = 32 << 10 };

typedef struct sl_arena_block {
    struct sl_arena_block *next;
    size_t used, capacity;
    alignas(ALIGNMENT) unsigned char bytes[];
} arena_block;

static arena_block *add_block(sl_arena *arena, size_t bytes)
{
    bool large = bytes > BLOCK_BYTES / 4;
    size_t capacity = large ? bytes : BLOCK_BYTES;
    arena_block *new_block = calloc(1, sizeof *new_block + capacity);
    if (!new_block)
        return nullptr;
    new_block->capacity = capacity;
    /* A large block is full immediately, so the current block stays at the head of the list. */
    arena_block **link = large && arena->blocks ? &arena->blocks->next : &arena->blocks;
    new_block->next = *link;
    *link = new_block;
    return new_block;
}

void *sl_arena_alloc(sl_arena *arena, size_t count, size_t item_size)
{
    size_t bytes;
    if (ckd_mul(&bytes, count, item_size) || bytes > SIZE_MAX / 2)
        return nullptr;
    bytes = SL_ROUND_UP(bytes, ALIGNMENT);
    arena_block *current = arena->blocks;
    if (!current || current->capacity - current->used < bytes)
        current = add_block(arena, bytes);
    if (!current)
        return nullptr;
    current->used += bytes;
    return current->bytes + current->used - bytes;
}

char *sl_arena_strndup(sl_arena *arena, const char *text, size_t length)
{
    char *copy = sl_arena_alloc(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *sl_arena_printf(sl_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(nullptr, 0, format, args);
    va_end(args);
    char *text = length < 0 ? nullptr : sl_arena_alloc(arena, (size_t)length + 1, 1);
    if (!text)
        return nullptr;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

void sl_arena_free(sl_arena *arena)
{
    while (arena->blocks) {
        arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
