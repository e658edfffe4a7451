#include "train/loader/buffer_pool.h"

#include <stdlib.h>

#include "common/platform/memory.h"
#include "common/platform/thread.h"

/* New pages cost a page fault each, so a few blocks are kept on a free list. */
enum { MAX_FREE_BLOCKS = 4 };

struct sl_buffer_pool {
    size_t block_size;
    sl_mutex lock;          /* Guards all that follows. */
    size_t reference_count; /* One for the owner, and one per acquired block. */
    void *free_list[MAX_FREE_BLOCKS];
    size_t free_count;
};

sl_buffer_pool *sl_buffer_pool_open(size_t block_size)
{
    sl_buffer_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (sl_buffer_pool){.block_size = block_size, .lock = SL_MUTEX_INIT, .reference_count = 1};
    return pool;
}

void *sl_buffer_pool_acquire(sl_buffer_pool *pool)
{
    sl_mutex_lock(&pool->lock);
    void *block = pool->free_count ? pool->free_list[--pool->free_count] : sl_pages_alloc(pool->block_size);
    pool->reference_count += block != nullptr;
    sl_mutex_unlock(&pool->lock);
    return block;
}

/* `block` is NULL for the owner. */
static void drop_reference(sl_buffer_pool *pool, void *block)
{
    sl_mutex_lock(&pool->lock);
    if (block && pool->free_count < MAX_FREE_BLOCKS)
        pool->free_list[pool->free_count++] = block;
    else
        sl_pages_free(block, pool->block_size);
    bool is_last = --pool->reference_count == 0;
    sl_mutex_unlock(&pool->lock);
    if (!is_last)
        return;
    for (size_t i = 0; i < pool->free_count; i++)
        sl_pages_free(pool->free_list[i], pool->block_size);
    free(pool);
}

void sl_buffer_pool_release(sl_buffer_pool *pool, void *block)
{
    if (block)
        drop_reference(pool, block);
}

void sl_buffer_pool_close(sl_buffer_pool *pool)
{
    if (pool)
        drop_reference(pool, nullptr);
}
