/* XXH3 compiled for AVX2, which is twice as fast as a portable build of the library. For checksum.c. */
#ifndef SL_STORE_CHECKSUM_AVX2_H
#define SL_STORE_CHECKSUM_AVX2_H

#include "common/base/buffer.h"

uint64_t sl_xxh3_hash_avx2(sl_bytes bytes, uint64_t seed);
/* `state` is an XXH3_state_t, as the header lays it out. */
void sl_xxh3_update_avx2(void *state, sl_bytes bytes);

#endif
