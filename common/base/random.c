#include "common/base/random.h"

#include <math.h>

float sl_random_next_normal(sl_random *random)
{
    uint64_t bits = sl_random_next_bits(random);
    double radius = ((double)(bits >> 32) + 1) * 0x1p-32, angle_fraction = (double)(uint32_t)bits * 0x1p-32;
    return (float)(sqrt(-2 * log(radius)) * cos(6.283185307179586 * angle_fraction));
}

uint64_t sl_random_derive_key(uint64_t key, const char *name)
{
    for (; *name; name++)
        key = sl_random_hash(key, (unsigned char)*name);
    return sl_random_hash(key, 0);
}

/* A Feistel network permutes the next power of four; cycle walking skips the values out of range. */
uint64_t sl_random_permute_index(uint64_t key, uint64_t position, uint64_t count)
{
    enum { ROUNDS = 6 };
    int half_bits = 3; /* Narrower halves give too few distinct permutations. */
    while (half_bits < 32 && (count - 1) >> 2 * half_bits)
        half_bits++;
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    do {
        uint64_t left = position >> half_bits, right = position & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (sl_random_hash(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        position = left << half_bits | right;
    } while (position >= count);
    return position;
}
