/* Corruption-tolerant readers for LevelDB's tables and logs. The library rejects a whole table whose footer
 * is corrupt, and a whole database whose MANIFEST is. */
#ifndef SL_STORE_LEVELDB_FILES_H
#define SL_STORE_LEVELDB_FILES_H

#include "common/base/buffer.h"
#include "common/platform/file.h"

/* A table's block handle. `size` excludes the type and checksum that follow the block. */
typedef struct sl_leveldb_block {
    uint64_t offset, size;
} sl_leveldb_block;

/* A put or a deletion. Valid only during the callback. */
typedef struct sl_leveldb_entry {
    sl_bytes key, value;
    uint64_t sequence; /* The highest sequence number of a key wins. */
    bool is_deletion;
    sl_leveldb_block block; /* In a table: the block that holds the value, */
    size_t value_offset;    /* and the value's offset in the block's content. */
} sl_leveldb_entry;

typedef struct sl_leveldb_callbacks {
    sl_status (*on_entry)(void *context, const sl_leveldb_entry *entry, sl_error *err);
    sl_status (*on_corruption)(void *context, uint64_t offset, sl_error *err);
    void *context;
} sl_leveldb_callbacks;

/* These visit only what passes LevelDB's checksums, and skip the rest. */
sl_status sl_leveldb_read_table(sl_file *file, const sl_leveldb_callbacks *callbacks, sl_error *err);
sl_status sl_leveldb_read_log(sl_file *file, const sl_leveldb_callbacks *callbacks, sl_error *err);

/* Overwrites *content with a verified, uncompressed block. The error message names no file. */
sl_status sl_leveldb_read_block(sl_file *file, sl_leveldb_block block, sl_buffer *content, sl_error *err);

#endif
