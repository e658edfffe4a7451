/* Exposes the list file of an ImageData layer as a store of image files. */
#ifndef SL_LOADER_IMAGE_LIST_H
#define SL_LOADER_IMAGE_LIST_H

#include "common/store/reader.h"

/* `root`, which may be NULL, is prepended to each listed name. The first image is resolved as
 * sl_resolve_path() does, relative to the list and then to the net, and the others use the same prefix. */
sl_status sl_image_list_open(const char *path, const char *root, const char *net_path, sl_store **store,
                             sl_error *err);

#endif
