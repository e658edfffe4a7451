/* Recomputes the checksums of mutated store files, so that their content reaches the parsers. */
#ifndef SL_TESTS_FUZZ_CHECKSUM_FIXUP_H
#define SL_TESTS_FUZZ_CHECKSUM_FIXUP_H

#include "common/store/index.h"

/* The last 64 bytes of an index, as specified in docs/store.md. */
typedef struct index_trailer_layout {
    uint64_t checksum;
    sl_shard_entry shard;
    char magic[8];
} index_trailer_layout;

/* Also fixes the length in the trailer, and returns the trailer's shard entry; all zeros if `index` is
 * smaller than a trailer. */
sl_shard_entry fix_index_checksums(sl_buffer *index);

/* Appends the checksum field and the closing brace to `text`, which ends after the manifest's last field. */
void append_manifest_checksum(sl_buffer *text);

/* Appends a block, whose last byte is its type, and its checksum to a LevelDB table. */
void append_leveldb_table_block(sl_buffer *table, sl_bytes block);
/* Appends a fragment, whose first byte is its type, and its header to a LevelDB log. */
void append_leveldb_log_fragment(sl_buffer *log, sl_bytes fragment);

#endif
