/* The LevelDB backend. A shard is one uncompressed table, so its values are contiguous at fixed offsets, and
 * opening it in Caffe triggers no compaction. */
#ifndef SL_STORE_LEVELDB_H
#define SL_STORE_LEVELDB_H

#include "common/store/backend.h"

extern const sl_store_backend sl_leveldb_backend;

#endif
