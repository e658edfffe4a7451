/* Helpers for the implementation of shardline.h. */
#ifndef SL_API_COMMON_H
#define SL_API_COMMON_H

#include "common/base/arena.h"
#include "common/image/image.h"
#include "common/platform/locale.h"
#include "train/backend/backend.h"

/* Copies a settings struct that may be of an earlier or a later version. NULL gives the defaults. */
sl_status sl_api_copy_settings(const char *type, const void *source, void *copy, size_t copy_size,
                               sl_error *err);
#define SL_API_COPY_SETTINGS(type, source, copy, err)                                                        \
    sl_api_copy_settings(#type, source, (type *){copy}, sizeof(type), err)

/* Fails unless `value` is in [min, max]. */
sl_status sl_api_check_range(const char *name, int64_t value, int64_t min, int64_t max, sl_error *err);

/* Replaces *text, unless it is NULL, with a copy in `arena`. */
sl_status sl_api_copy_string(sl_arena *arena, const char **text, sl_error *err);

/* The `device`, `precision` and `threads` settings, for sl_device_select(). */
sl_status sl_api_parse_device(const char *name, const char *precision, int threads,
                              sl_device_options *options, sl_error *err);

/* Runs `call`, which parses or formats numbers, in the C locale, and assigns its result to `status`. */
#define SL_WITH_C_LOCALE(status, call)                                                                       \
    do {                                                                                                     \
        void *locale_ = sl_locale_set_c();                                                                   \
        (status) = (call);                                                                                   \
        sl_locale_restore(locale_);                                                                          \
    } while (0)

#endif
