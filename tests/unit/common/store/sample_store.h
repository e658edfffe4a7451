/* Stores of seeded pseudorandom records, whose content a test can recompute. */
#ifndef SL_TESTS_STORE_SAMPLE_STORE_H
#define SL_TESTS_STORE_SAMPLE_STORE_H

#include "common/store/reader.h"

typedef struct sample_store {
    uint64_t seed, records, shard_size;
    size_t min_size, max_size; /* Of a value. */
    const char *backend;
} sample_store;

/* Returns the store's path. */
const char *sample_store_write(const sample_store *sample);

/* Checks that `store` returns the record as it was written. Thread-safe. */
sl_status sample_store_check(const sample_store *sample, sl_store *store, uint64_t record, sl_error *error);

const char *sample_store_get_key(uint64_t record);

#endif
