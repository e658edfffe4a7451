#include "train/backend/cpu/cpu.h"

sl_status sl_cpu_open(const sl_device_options *options, sl_device *device, sl_error *err)
{
    sl_pool *pool;
    SL_TRY(sl_pool_open(options->threads, &pool, err));
    device->state = pool;
    device->threads = sl_pool_get_thread_count(pool);
    return SL_OK;
}

void sl_cpu_close(sl_device *device)
{
    sl_pool_close(device->state);
}
