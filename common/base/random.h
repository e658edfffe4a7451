/* Counter-based random number generator. A value is a pure function of a key and a counter, so threads, ranks
 * and resumed runs agree without sharing state. Changing these functions changes every seeded result. */
#ifndef SL_BASE_RANDOM_H
#define SL_BASE_RANDOM_H

#include <stdint.h>

/* SplitMix64's output function. The result also serves as the key of an independent stream. */
static inline uint64_t sl_random_hash(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

#ifndef __CUDACC__ /* GPU kernels need only the above, and on Windows they lack 128-bit integers. */

/* A stream of values from one key: `sl_random random = {.key = key};`. */
typedef struct sl_random {
    uint64_t key, counter;
} sl_random;

static inline uint64_t sl_random_next_bits(sl_random *random)
{
    return sl_random_hash(random->key, random->counter++);
}

/* Uniform in [0, bound), for bound > 0. */
static inline uint64_t sl_random_next_below(sl_random *random, uint64_t bound)
{
    return (uint64_t)((unsigned __int128)sl_random_next_bits(random) * bound >> 64);
}

static inline float sl_random_next_uniform(sl_random *random, float low, float high)
{
    return low + (high - low) * ((float)(sl_random_next_bits(random) >> 40) * 0x1p-24f);
}

float sl_random_next_normal(sl_random *random);

/* Derives the key of the substream `name` from `key`. */
uint64_t sl_random_derive_key(uint64_t key, const char *name);

/* The element at `position` in the permutation of [0, count) that `key` selects. Needs no table. */
uint64_t sl_random_permute_index(uint64_t key, uint64_t position, uint64_t count);

#endif
#endif
