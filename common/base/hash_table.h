/* One hash table, with open addressing and linear probing, behind three typed interfaces. All zeros is an
 * empty table. Keys are never removed, and a failed insertion changes nothing. Lookups may run on many
 * threads while none inserts. */
#ifndef SL_BASE_HASH_TABLE_H
#define SL_BASE_HASH_TABLE_H

#include <stdint.h>

#include "common/base/arena.h"
#include "common/base/error.h"

typedef struct sl_hash_table {
    void *slots;
    size_t count, capacity;
} sl_hash_table;

/* A set of 64-bit integers. Past its first 64 slots, it takes at most 32 bytes per key. */
typedef struct sl_hash_set {
    sl_hash_table table;
    bool has_zero; /* A slot that holds 0 is empty. */
} sl_hash_set;

/* *inserted is false if `key` was already present. */
sl_status sl_hash_set_insert(sl_hash_set *set, uint64_t key, bool *inserted, sl_error *err);
void sl_hash_set_free(sl_hash_set *set);

/* Maps 32-bit integers to indices below SL_INDEX_MAP_ABSENT. */
typedef struct sl_index_map {
    sl_hash_table table;
} sl_index_map;

constexpr uint32_t SL_INDEX_MAP_ABSENT = UINT32_MAX;

/* Replaces any earlier index of `key`. */
sl_status sl_index_map_put(sl_index_map *map, int32_t key, uint32_t index, sl_error *err);
/* SL_INDEX_MAP_ABSENT if `key` is absent. */
uint32_t sl_index_map_get(const sl_index_map *map, int32_t key);
void sl_index_map_free(sl_index_map *map);

/* Maps borrowed strings to pointers. It grows in the caller's arena, and is freed with it. */
typedef struct sl_string_map {
    sl_hash_table table;
} sl_string_map;

/* Replaces any earlier value of `key`. */
sl_status sl_string_map_put(sl_string_map *map, sl_arena *arena, const char *key, void *value, sl_error *err);
/* NULL if `key` is absent. */
void *sl_string_map_get(const sl_string_map *map, const char *key);

#endif
