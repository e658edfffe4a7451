/* The build poisons every uninitialized local variable, which includes the simulated shared memory. */
#include "tests/unit/train/backend/cuda/simulator/kernels.h"

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

static uint32_t current_block_index, grid_block_count;

/* Iterates over one block's part of [0, count), one block size per row. An odd stride visits every thread of
 * a row once. */
typedef struct thread_iterator {
    uint64_t row, row_stride, count;
    uint32_t step, offset, stride;
} thread_iterator;

static thread_iterator create_thread_iterator(uint32_t block, uint32_t blocks, uint64_t count)
{
    uint64_t bits = sim_draw_random();
    return (thread_iterator){
        (uint64_t)block * SL_BLOCK, (uint64_t)blocks * SL_BLOCK, count, 0, (uint32_t)bits,
        (uint32_t)(bits >> 32) | 1};
}

static inline bool advance_thread_iterator(thread_iterator *iterator, uint32_t *item)
{
    for (; iterator->row < iterator->count; iterator->row += iterator->row_stride, iterator->step = 0)
        while (iterator->step < SL_BLOCK) {
            *item =
                (uint32_t)iterator->row + (iterator->offset + iterator->step++ * iterator->stride) % SL_BLOCK;
            if (*item < iterator->count)
                return true;
        }
    return false;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared. */
#define FOR_EACH_SHUFFLED(i, block, blocks, count)                                                           \
    for (thread_iterator i##_iterator = create_thread_iterator(block, blocks, count); i##_iterator.stride;   \
         i##_iterator.stride = 0)                                                                            \
        for (uint32_t i; advance_thread_iterator(&i##_iterator, &i);)
/* NOLINTEND(bugprone-macro-parentheses) */

#define KERNEL(name) static void sl_kernel_##name(const sl_launch *k)
#define BLOCK current_block_index
#define BLOCKS grid_block_count
#define EACH_ITEM(i, count) FOR_EACH_SHUFFLED(i, current_block_index, grid_block_count, count)
#define EACH_THREAD(t) FOR_EACH_SHUFFLED(t, 0, 1, SL_BLOCK)
#define SHARED
#define FORCE_INLINE static inline
#define UNROLL

#include "train/backend/cuda/kernels/all.h"

void sim_run_kernel(sl_cuda_kernel kernel, uint32_t blocks, const sl_launch *launch)
{
#define FUNCTION(name) sl_kernel_##name,
    static void (*const functions[])(const sl_launch *) = {SL_CUDA_KERNELS(FUNCTION)};
    uint64_t order = sim_draw_random();
    grid_block_count = blocks;
    for (uint32_t i = 0; i < blocks; i++) {
        current_block_index = (uint32_t)((order / 2 + (order % 2 ? i : blocks - 1 - i)) % blocks);
        functions[kernel](launch);
    }
}
