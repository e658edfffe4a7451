/* Syncs a whole file system, as syncfs() does. */
#ifndef SL_PLATFORM_FILE_SYSTEM_SYNC_H
#define SL_PLATFORM_FILE_SYSTEM_SYNC_H

#include "common/platform/status.h"

/* Makes all writes to the file system of `directory` durable. Returns SL_UNSUPPORTED where each file must be
 * synced individually. */
sl_status sl_disk_sync(const char *directory, sl_error *err);

#endif
