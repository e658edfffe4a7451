/* Reads and writes Caffe-SSD's labelmap.prototxt: class names indexed by label. */
#ifndef SL_CAFFE_LABELMAP_H
#define SL_CAFFE_LABELMAP_H

#include "common/base/arena.h"
#include "common/base/buffer.h"

#define SL_LABELMAP_FILE "labelmap.prototxt"

typedef struct sl_labelmap_item {
    const char *name;         /* The class name used in annotations. */
    const char *display_name; /* Defaults to `name`. */
    int32_t label;
} sl_labelmap_item;

/* Zero-initialized means empty. Names are UTF-8. */
typedef struct sl_labelmap {
    /* Both indexed by label, from the first item with that label. A label that the file skips is named by its
     * number. */
    const char **names, **display_names;
    size_t count;
    sl_labelmap_item *items; /* In file order. Several names may share a label. */
    size_t item_count;
    sl_arena arena;
} sl_labelmap;

/* Free the map whether or not reading succeeds. */
sl_status sl_labelmap_read(const char *path, sl_labelmap *map, sl_error *err);
void sl_labelmap_free(sl_labelmap *map);

/* True for the names that label maps give to label 0. */
bool sl_is_background_name(const char *name);

sl_status sl_labelmap_write(const char *path, const char *const *names, size_t count, sl_error *err);
/* Fails unless the file is exactly what sl_labelmap_write() produces for `names`. */
sl_status sl_labelmap_check(const char *path, const char *const *names, size_t count, sl_error *err);

#endif
