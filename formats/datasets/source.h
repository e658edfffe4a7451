/* The file listing of a dataset source: a directory, an archive or one file. */
#ifndef SL_DATASETS_SOURCE_H
#define SL_DATASETS_SOURCE_H

#include "common/base/arena.h"
#include "common/base/path.h"
#include "common/image/decode.h"
#include "formats/datasets/decompress.h"

/* Hidden files are excluded. */
typedef struct sl_source {
    const char *path;
    const char *directory, *absolute; /* The base of relative names; NULL for an archive. */
    const char *scratch;
    sl_source_file *files; /* All but the images, sorted by name. */
    size_t count, capacity;
    /* Sorted. There may be millions, so only their names are stored; see sl_source_get_image(). */
    const char **images;
    size_t image_count, image_capacity;
    bool fully_listed;                   /* If false, no image or subdirectory has been listed. */
    const sl_source_file *explicit_file; /* If the source is one file; the others are then its siblings. */
    const char *listing_error;           /* Why a subdirectory could not be listed, or NULL. */
    sl_arena names;
    char *name_block; /* Free space for more image names. */
    size_t name_block_remaining;
} sl_source;

/* An archive is unpacked into the file `scratch`. Both paths are borrowed. Close the source even on
 * failure. */
sl_status sl_source_open(const char *path, const char *scratch, sl_source *source, sl_error *err);
void sl_source_close(sl_source *source);

#define SL_UNLISTED SIZE_MAX

/* A file with storage for its paths. It is self-referential, so it cannot be copied. */
typedef struct sl_resolved_file {
    sl_source_file file;
    size_t index; /* Among the source's images, or SL_UNLISTED. */
    sl_path name, path;
} sl_resolved_file;

sl_status sl_source_get_image(const sl_source *source, size_t index, sl_resolved_file *found, sl_error *err);
/* Describes the file at `name` relative to `directory`, whether or not it exists. */
sl_status sl_resolved_file_init(const char *directory, const char *name, sl_resolved_file *found,
                                sl_error *err);

/* The index of the first image, or other file, whose name is not less than `name`. */
size_t sl_source_find_image_index(const sl_source *source, const char *name);
size_t sl_source_find_file_index(const sl_source *source, const char *name);
/* The file named by the first `length` bytes of `stem`, a dot and one of `extensions`; or NULL. */
const sl_source_file *sl_source_find_by_stem(const sl_source *source, const char *stem, size_t length,
                                             const char *extensions);

/* Reads only as much of the file as its header needs. False if the image format is unknown. */
bool sl_source_probe_image(const sl_source_file *file, sl_image_info *info);

/* A file's base name in lowercase and without ".gz", for format detection. */
typedef struct sl_canonical_name {
    char text[256];
} sl_canonical_name;
sl_canonical_name sl_source_get_canonical_name(const sl_source_file *file);

/* Chooses between equivalent files, such as a download and its unpacked copy: the explicit file, else the
 * shallowest, else the first. Equally deep files in different directories are an error. */
sl_status sl_source_select_preferred(const sl_source *source, const sl_source_file *candidate,
                                     const sl_source_file **preferred, sl_error *err);

/* Sets *found to the preferred file with this canonical name, or to NULL. */
sl_status sl_source_find(const sl_source *source, const char *canonical_name, const sl_source_file **found,
                         sl_error *err);

#endif
