/* Byte reader: consumes values from the front of an sl_bytes. Each function returns false on truncated
 * input. */
#ifndef SL_BASE_BYTE_READER_H
#define SL_BASE_BYTE_READER_H

#include "common/base/buffer.h"

/* A base-128 varint, as in protobuf and LevelDB. */
static inline bool sl_bytes_read_varint(sl_bytes *input, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && input->size; shift += 7) {
        uint8_t byte = *input->data++;
        input->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static inline bool sl_bytes_read_slice(sl_bytes *input, uint64_t size, sl_bytes *slice)
{
    if (size > input->size)
        return false;
    *slice = (sl_bytes){input->data, size};
    *input = (sl_bytes){input->data + size, input->size - size};
    return true;
}

#endif
