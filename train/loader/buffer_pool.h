/* A thread-safe pool of fixed-size blocks, shared by a loader and the holders of its batches. */
#ifndef SL_LOADER_BUFFER_POOL_H
#define SL_LOADER_BUFFER_POOL_H

#include <stddef.h>

typedef struct sl_buffer_pool sl_buffer_pool;

/* Both return NULL if memory runs out. */
sl_buffer_pool *sl_buffer_pool_open(size_t block_size);
void *sl_buffer_pool_acquire(sl_buffer_pool *pool);

/* Both accept NULL. Blocks may be released after the pool is closed; the last release frees the pool. */
void sl_buffer_pool_release(sl_buffer_pool *pool, void *block);
void sl_buffer_pool_close(sl_buffer_pool *pool);

#endif
