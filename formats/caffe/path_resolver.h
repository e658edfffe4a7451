/* Resolves the paths in prototxts and solver states, which are often relative to another directory. */
#ifndef SL_CAFFE_PATH_RESOLVER_H
#define SL_CAFFE_PATH_RESOLVER_H

#include "common/base/path.h"
#include "common/platform/file.h"

/* Searches for `name`, an SL_FILE or an SL_DIRECTORY, in the working directory, then relative to the
 * directory of `referrer` and each of its parents, then by base name next to `referrer`. Backslashes count as
 * slashes. Logs the resolved path unless it is `name` itself. Returns SL_INVALID if a file in the working
 * directory differs from the one that `referrer` leads to.
 *
 * The SL_NOT_FOUND message lists the candidates tried; the caller prefixes the source location and may add a
 * remedy. */
sl_status sl_resolve_path(const char *name, sl_file_kind kind, const char *referrer, sl_path *resolved,
                          sl_error *err);

#endif
