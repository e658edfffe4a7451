#include "tests/fuzz/checksum_fixup.h"

#include <inttypes.h>
#include <string.h>

#include "common/store/checksum.h"
#include "tests/fuzz/fuzz.h"

static void write_leading_checksum(uint8_t *start, size_t size, uint64_t seed)
{
    uint64_t checksum = sl_checksum_bytes((sl_bytes){start + sizeof checksum, size - sizeof checksum}, seed);
    memcpy(start, &checksum, sizeof checksum);
}

static void fix_block_checksums(const sl_buffer *index, uint8_t *start, uint64_t seed)
{
    sl_index_block block;
    memcpy(&block, start, sizeof block);
    if (block.details_offset <= index->size && block.details_size <= index->size - block.details_offset)
        block.details_checksum =
            sl_checksum_bytes((sl_bytes){index->data + block.details_offset, block.details_size}, 0);
    write_leading_checksum(memcpy(start, &block, sizeof block), sizeof block, seed);
}

sl_shard_entry fix_index_checksums(sl_buffer *index)
{
    index_trailer_layout trailer;
    if (index->size < sizeof trailer)
        return (sl_shard_entry){0};
    size_t end = index->size - sizeof trailer;
    memcpy(&trailer, index->data + end, sizeof trailer);
    trailer.shard.index_bytes = index->size;
    write_leading_checksum(memcpy(index->data + end, &trailer, sizeof trailer), sizeof trailer, 0);
    for (uint64_t remaining = sl_index_count_blocks(&trailer.shard);
         remaining && end >= sizeof(sl_index_block); remaining--) {
        end -= sizeof(sl_index_block);
        fix_block_checksums(index, index->data + end, trailer.shard.identity + remaining - 1);
    }
    return trailer.shard;
}

void append_manifest_checksum(sl_buffer *text)
{
    uint64_t checksum = sl_checksum_bytes(sl_buffer_get_bytes(text), 0);
    REQUIRE_OK(sl_buffer_printf(text, &fuzz_error, ",\n \"checksum\": \"%016" PRIx64 "\"\n}\n", checksum));
}

/* Bitwise CRC-32C, masked (rotated and offset) as LevelDB stores it. */
static void append_crc(sl_buffer *file, sl_bytes bytes)
{
    uint32_t state = UINT32_MAX;
    for (size_t i = 0; i < bytes.size; i++) {
        state ^= bytes.data[i];
        for (int bit = 0; bit < 8; bit++)
            state = state >> 1 ^ (state & 1) * 0x82f63b78u;
    }
    uint32_t stored = (~state >> 15 | ~state << 17) + 0xa282ead8u;
    fuzz_append(file, &stored, sizeof stored);
}

void append_leveldb_table_block(sl_buffer *table, sl_bytes block)
{
    fuzz_append(table, block.data, block.size);
    append_crc(table, block);
}

void append_leveldb_log_fragment(sl_buffer *log, sl_bytes fragment)
{
    uint16_t size = (uint16_t)(fragment.size - 1);
    append_crc(log, fragment);
    fuzz_append(log, &size, sizeof size);
    fuzz_append(log, fragment.data, fragment.size);
}
