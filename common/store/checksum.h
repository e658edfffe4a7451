/* Store checksums: 64-bit XXH3. */
#ifndef SL_STORE_CHECKSUM_H
#define SL_STORE_CHECKSUM_H

#include "common/base/buffer.h"
#include "common/base/progress.h"
#include "common/platform/file.h"

uint64_t sl_checksum_bytes(sl_bytes bytes, uint64_t seed);

/* A record's term in its store's identity. The terms are summed, so sharding and appending do not change
 * them. */
uint64_t sl_compute_identity_term(uint64_t record, sl_bytes key, uint64_t value_checksum);

/* Hashes a whole file. `progress`, which may be NULL, counts bytes. */
sl_status sl_checksum_file(sl_file *file, sl_progress *progress, uint64_t *size, uint64_t *digest,
                           sl_error *err);

#endif
