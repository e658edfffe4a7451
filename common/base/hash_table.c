#include "common/base/hash_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"

constexpr size_t MIN_CAPACITY = 64;

/* Describes a table's entries. A slot is empty if its first 64 bits are zero. The functions that take this
 * are inlined, so that the calls through it become direct. */
typedef struct entry_type {
    size_t size;
    uint64_t (*hash_key)(const void *entry);
    bool (*has_same_key)(const void *a, const void *b);
} entry_type;

static bool is_occupied(const void *slot)
{
    uint64_t first_word;
    memcpy(&first_word, slot, sizeof first_word);
    return first_word;
}

/* The slot with the key of `entry`, or else the empty one where it belongs. The capacity must not be 0. */
[[gnu::always_inline]] static inline void *find_slot(const sl_hash_table *table, const entry_type *type,
                                                     const void *entry)
{
    for (size_t index = type->hash_key(entry);; index++) {
        void *slot = (char *)table->slots + (index & (table->capacity - 1)) * type->size;
        if (!is_occupied(slot) || type->has_same_key(slot, entry))
            return slot;
    }
}

[[gnu::always_inline]] static inline sl_status grow_table(sl_hash_table *table, const entry_type *type,
                                                          sl_arena *arena, sl_error *err)
{
    sl_hash_table grown = {.count = table->count,
                           .capacity = table->capacity ? 2 * table->capacity : MIN_CAPACITY};
    grown.slots =
        arena ? sl_arena_alloc(arena, grown.capacity, type->size) : calloc(grown.capacity, type->size);
    if (!grown.slots)
        return sl_fail_memory(err);
    for (size_t i = 0; i < table->capacity; i++) {
        const void *entry = (const char *)table->slots + i * type->size;
        if (is_occupied(entry))
            memcpy(find_slot(&grown, type, entry), entry, type->size);
    }
    if (!arena)
        free(table->slots);
    *table = grown;
    return SL_OK;
}

/* Keeps the load factor at most 1/2. The slots are on the heap if `arena` is NULL. */
[[gnu::always_inline]] static inline sl_status put_entry(sl_hash_table *table, const entry_type *type,
                                                         sl_arena *arena, const void *entry, sl_error *err)
{
    if (table->count >= table->capacity / 2)
        SL_TRY(grow_table(table, type, arena, err));
    void *slot = find_slot(table, type, entry);
    table->count += !is_occupied(slot);
    memcpy(slot, entry, type->size);
    return SL_OK;
}

static uint64_t hash_set_key(const void *entry)
{
    return sl_random_hash(*(const uint64_t *)entry, 0);
}

static bool has_same_set_key(const void *a, const void *b)
{
    return *(const uint64_t *)a == *(const uint64_t *)b;
}

static const entry_type set_type = {sizeof(uint64_t), hash_set_key, has_same_set_key};

sl_status sl_hash_set_insert(sl_hash_set *set, uint64_t key, bool *inserted, sl_error *err)
{
    size_t old_count = set->table.count + set->has_zero;
    if (key)
        SL_TRY(put_entry(&set->table, &set_type, nullptr, &key, err));
    else
        set->has_zero = true;
    *inserted = set->table.count + set->has_zero > old_count;
    return SL_OK;
}

void sl_hash_set_free(sl_hash_set *set)
{
    free(set->table.slots);
    *set = (sl_hash_set){};
}

typedef struct index_entry {
    int32_t key;
    uint32_t index_plus_one; /* Never 0, so that key 0 can occupy a slot. */
} index_entry;

static uint64_t hash_index_key(const void *entry)
{
    return sl_random_hash((uint32_t)((const index_entry *)entry)->key, 0);
}

static bool has_same_index_key(const void *a, const void *b)
{
    return ((const index_entry *)a)->key == ((const index_entry *)b)->key;
}

static const entry_type index_type = {sizeof(index_entry), hash_index_key, has_same_index_key};

sl_status sl_index_map_put(sl_index_map *map, int32_t key, uint32_t index, sl_error *err)
{
    return put_entry(&map->table, &index_type, nullptr, &(index_entry){key, index + 1}, err);
}

uint32_t sl_index_map_get(const sl_index_map *map, int32_t key)
{
    if (!map->table.capacity)
        return SL_INDEX_MAP_ABSENT;
    const index_entry *slot = find_slot(&map->table, &index_type, &(index_entry){.key = key});
    return is_occupied(slot) ? slot->index_plus_one - 1 : SL_INDEX_MAP_ABSENT;
}

void sl_index_map_free(sl_index_map *map)
{
    free(map->table.slots);
    *map = (sl_index_map){};
}

typedef struct string_entry {
    const char *key;
    void *value;
} string_entry;

static uint64_t hash_string_key(const void *entry)
{
    return sl_random_derive_key(0, ((const string_entry *)entry)->key);
}

static bool has_same_string_key(const void *a, const void *b)
{
    return strcmp(((const string_entry *)a)->key, ((const string_entry *)b)->key) == 0;
}

static const entry_type string_type = {sizeof(string_entry), hash_string_key, has_same_string_key};

sl_status sl_string_map_put(sl_string_map *map, sl_arena *arena, const char *key, void *value, sl_error *err)
{
    return put_entry(&map->table, &string_type, arena, &(string_entry){key, value}, err);
}

void *sl_string_map_get(const sl_string_map *map, const char *key)
{
    if (!map->table.capacity)
        return nullptr;
    const string_entry *slot = find_slot(&map->table, &string_type, &(string_entry){.key = key});
    return slot->value;
}
