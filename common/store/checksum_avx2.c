#include "common/store/checksum_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t sl_xxh3_hash_avx2(sl_bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

void sl_xxh3_update_avx2(void *state, sl_bytes bytes)
{
    XXH3_64bits_update(state, bytes.data, bytes.size);
}
