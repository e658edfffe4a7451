/* Extracts tar and zip archives. Nothing else calls libarchive. */
#ifndef SL_DATASETS_ARCHIVE_H
#define SL_DATASETS_ARCHIVE_H

#include "common/platform/file.h"

bool sl_is_archive_name(const char *name);

/* Concatenates an archive's members into `out`, and passes the offset and size of each to `visit`. Member
 * names never reach the file system. */
typedef sl_status sl_member_visitor(void *context, const char *name, uint64_t offset, uint64_t size,
                                    sl_error *err);
sl_status sl_archive_unpack(const char *path, sl_file *out, sl_member_visitor *visit, void *context,
                            sl_error *err);

#endif
