#include "common/store/checksum.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/platform/cpu.h"
#include "common/store/checksum_avx2.h"

/* Small enough to stay in the processor's cache between reading and hashing. */
enum { CHUNK_BYTES = 128 << 10 };

uint64_t sl_checksum_bytes(sl_bytes bytes, uint64_t seed)
{
    return sl_cpu_has_avx2() ? sl_xxh3_hash_avx2(bytes, seed)
                             : XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

uint64_t sl_compute_identity_term(uint64_t record, sl_bytes key, uint64_t value_checksum)
{
    uint64_t parts[] = {record, sl_checksum_bytes(key, 0), value_checksum};
    return XXH3_64bits(parts, sizeof parts);
}

sl_status sl_checksum_file(sl_file *file, sl_progress *progress, uint64_t *size, uint64_t *digest,
                           sl_error *err)
{
    SL_TRY(sl_file_get_size(file, size, err));
    XXH3_state_t *state = XXH3_createState();
    uint8_t *chunk = malloc(CHUNK_BYTES);
    sl_status status = state && chunk && XXH3_64bits_reset(state) == XXH_OK ? SL_OK : sl_fail_memory(err);
    for (uint64_t offset = 0; offset < *size && status == SL_OK; offset += CHUNK_BYTES) {
        size_t length = SL_MIN(*size - offset, CHUNK_BYTES);
        status = sl_file_read_at(file, offset, chunk, length, err);
        if (status == SL_OK && sl_cpu_has_avx2())
            sl_xxh3_update_avx2(state, (sl_bytes){chunk, length});
        else if (status == SL_OK)
            XXH3_64bits_update(state, chunk, length);
        if (progress)
            sl_progress_add(progress, length);
    }
    if (status == SL_OK)
        *digest = XXH3_64bits_digest(state);
    free(chunk);
    XXH3_freeState(state);
    return status;
}
