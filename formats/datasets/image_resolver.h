/* Resolves the image paths in annotations and lists to files. */
#ifndef SL_DATASETS_IMAGE_RESOLVER_H
#define SL_DATASETS_IMAGE_RESOLVER_H

#include "formats/datasets/dataset.h"
#include "formats/datasets/path_patterns.h"

/* These contain segmentation masks, not input images. */
#define SL_MASK_DIRECTORIES "segmentationclass|segmentationobject|segmentationclassaug"

/* Names sorted by stem (base name without extension). Built lazily. */
typedef struct sl_stem_index {
    const char **names;
    size_t count;
} sl_stem_index;

void sl_stem_index_sort(sl_stem_index *index);
/* Returns the number of names with the stem of `name`; they start at *first. */
size_t sl_stem_index_find(const sl_stem_index *index, const char *name, const char *const **first);

typedef struct sl_images {
    const sl_source *source; /* The dataset's, or `owned_source`. */
    sl_source owned_source;
    bool has_explicit_directory; /* The user specified the image directory. */
    sl_path prefix;              /* Of their names, if that directory is within the dataset. */
    bool *used;                  /* For each image of the source, whether a split uses it. */
    sl_stem_index stems;
} sl_images;

/* An image directory that the user specified is listed only if `list_directory`. */
sl_status sl_images_open(sl_dataset *dataset, bool list_directory, sl_error *err);
void sl_images_close(sl_images *images);
sl_status sl_images_build_index(sl_images *images, sl_error *err);

/* Finds the image at `name`, with any extension or none. SL_NOT_FOUND sets no message. */
sl_status sl_images_find(const sl_images *images, const char *name, sl_resolved_file *found, sl_error *err);

/* The paths in one list or one directory of annotations share a base directory, so the first image found
 * fixes it. A missing image is thus never replaced by one of the same name from another split. */
typedef struct sl_image_resolver {
    sl_images *images;
    const char *referrer; /* The name of the list, or of an annotation. */
    const char *split;
    bool ignore_directories; /* Directories in a path may be ignored, since they do not distinguish images. */
    bool has_base;
    sl_path base;
    size_t strip_count; /* Leading directories to strip from each path. */
} sl_image_resolver;

/* The caller adds the source location to errors. */
sl_status sl_image_resolver_find(sl_image_resolver *resolver, const char *name, sl_resolved_file *found,
                                 sl_error *err);

#endif
