/* Integer encodings and checksums of LevelDB's tables and logs. */
#ifndef SL_STORE_LEVELDB_CODING_H
#define SL_STORE_LEVELDB_CODING_H

#include <stdint.h>
#include <string.h>

/* CRC-32C, four bits at a time. The state starts with all bits set. */
static inline uint32_t sl_crc_extend(uint32_t state, const uint8_t *bytes, size_t size)
{
    static const uint32_t table[16] = {0x00000000, 0x105ec76f, 0x20bd8ede, 0x30e349b1, 0x417b1dbc, 0x5125dad3,
                                       0x61c69362, 0x7198540d, 0x82f63b78, 0x92a8fc17, 0xa24bb5a6, 0xb21572c9,
                                       0xc38d26c4, 0xd3d3e1ab, 0xe330a81a, 0xf36e6f75};
    for (size_t i = 0; i < size; i++) {
        state ^= bytes[i];
        state = state >> 4 ^ table[state & 15];
        state = state >> 4 ^ table[state & 15];
    }
    return state;
}

static inline uint64_t sl_decode_fixed(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

/* LevelDB stores a masked CRC: rotated, plus a constant. */
static inline bool sl_crc_matches(uint32_t state, const uint8_t *stored)
{
    uint32_t crc = ~state;
    return (uint32_t)((crc >> 15 | crc << 17) + 0xa282ead8u) == sl_decode_fixed(stored, 4);
}

#endif
