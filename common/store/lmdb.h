/* The LMDB backend. liblmdb writes (lmdb_writer.c); our own code reads (lmdb.c, lmdb_tree.c, lmdb_salvage.c).
 */
#ifndef SL_STORE_LMDB_H
#define SL_STORE_LMDB_H

#include "common/store/backend.h"

#define SL_LMDB_FILE "data.mdb"

extern const sl_store_backend sl_lmdb_backend;

sl_status sl_lmdb_create(const char *directory, uint64_t max_size, void **handle, sl_error *err);
sl_status sl_lmdb_put(void *handle, sl_bytes key, sl_bytes value, sl_error *err);
sl_status sl_lmdb_seal(void *handle, sl_offset_visitor *visit, void *context, sl_shard_digest *digest,
                       sl_error *err);
void sl_lmdb_release(void *handle);

#endif
