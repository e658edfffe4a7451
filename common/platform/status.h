/* Sets and propagates an sl_status with its message. common/base/error.h builds on this. */
#ifndef SL_PLATFORM_STATUS_H
#define SL_PLATFORM_STATUS_H

#include "common/platform/compiler.h"
#include "include/shardline.h"

void sl_error_set(sl_error *err, const char *format, ...) SL_PRINTF(2, 3);

/* Macros, so that static analysis sees which status is returned. */
#define sl_fail(err, status, ...) (sl_error_set(err, __VA_ARGS__), (status))
#define sl_fail_memory(err) sl_fail(err, SL_NO_MEMORY, "out of memory; close other programs and try again")

#define SL_TRY(call)                                                                                         \
    do {                                                                                                     \
        sl_status try_status_ = (call);                                                                      \
        if (try_status_ != SL_OK)                                                                            \
            return try_status_;                                                                              \
    } while (0)

#endif
