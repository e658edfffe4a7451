/* A disk cache of compiled kernels and autotuning results, in the user's cache directory. A miss costs only
 * time, so a corrupt or unwritable cache is not an error. */
#ifndef SL_BACKEND_CUDA_DISK_CACHE_H
#define SL_BACKEND_CUDA_DISK_CACHE_H

#include "common/base/buffer.h"

/* `key` is a checksum of all that the content depends on. Free the buffer either way. */
bool sl_cuda_cache_read(uint64_t key, sl_buffer *content);
void sl_cuda_cache_write(uint64_t key, sl_bytes content);

#endif
