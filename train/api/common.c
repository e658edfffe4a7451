#include "train/api/common.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/thread_pool.h"
#include "train/runtime/device.h"

/* Larger than any future settings struct, and smaller than most uninitialized values. */
enum { MAX_SETTINGS_BYTES = 4096 };

const char *sl_version(void)
{
    return SL_VERSION;
}

sl_status sl_api_copy_settings(const char *type, const void *source, void *copy, size_t copy_size,
                               sl_error *err)
{
    memset(copy, 0, copy_size);
    if (!source)
        return SL_OK;
    size_t size = *(const size_t *)source;
    if (size <= sizeof size || size > MAX_SETTINGS_BYTES)
        return sl_fail(err, SL_USAGE, "the size of an %s is %zu; set it to sizeof(%s)", type, size, type);
    for (size_t i = copy_size; i < size; i++)
        if (((const uint8_t *)source)[i])
            return sl_fail(err, SL_UNSUPPORTED,
                           "an %s sets a field that Shardline " SL_VERSION " lacks; install a later library",
                           type);
    memcpy(copy, source, SL_MIN(size, copy_size));
    return SL_OK;
}

sl_status sl_api_check_range(const char *name, int64_t value, int64_t min, int64_t max, sl_error *err)
{
    if (value >= min && value <= max)
        return SL_OK;
    return sl_fail(err, SL_USAGE, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, name, min, max,
                   value);
}

sl_status sl_api_copy_string(sl_arena *arena, const char **text, sl_error *err)
{
    if (!*text)
        return SL_OK;
    *text = sl_arena_strndup(arena, *text, strlen(*text));
    return *text ? SL_OK : sl_fail_memory(err);
}

sl_status sl_api_parse_device(const char *name, const char *precision, int threads,
                              sl_device_options *options, sl_error *err)
{
    SL_TRY(sl_api_check_range("threads", threads, 0, SL_MAX_THREADS, err));
    *options = (sl_device_options){.threads = threads};
    SL_TRY(sl_parse_device_name(name, options, err));
    return sl_parse_precision(precision, &options->format, err);
}
