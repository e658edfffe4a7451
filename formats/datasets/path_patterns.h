/* Path name utilities for dataset files. Names have forward slashes; matching is case-insensitive. */
#ifndef SL_DATASETS_PATH_PATTERNS_H
#define SL_DATASETS_PATH_PATTERNS_H

#include <stddef.h>

#include "common/base/path.h"
#include "common/base/string_utils.h"

/* Without dots, most common first, and NULL-terminated. Includes formats that we cannot decode, so that such
 * images are reported by name and not skipped. */
extern const char *const sl_image_extensions[];

bool sl_is_image_name(const char *name);
/* Whether `word` is one of `words`, which are lowercase and separated by '|'. */
bool sl_is_one_of(const char *word, size_t length, const char *words);
bool sl_has_extension(const char *name, const char *extensions);

/* The length up to the extension's dot, and up to and including the last slash. */
size_t sl_get_stem_length(const char *name);
size_t sl_get_directory_length(const char *name);
bool sl_is_in_same_directory(const char *a, const char *b);
/* Strips up to `count` leading directories. */
const char *sl_strip_directories(const char *name, size_t count);

/* The last directory of `name` that is one of `words`, or NULL. */
const char *sl_find_directory_component(const char *name, const char *words);

/* Whether `word` is a split name such as "train" or "val2017". */
bool sl_is_split_name(const char *word, size_t length);
/* The first such directory in lower case, or "". */
sl_short_text sl_find_split_in_path(const char *name);

/* Converts backslashes to slashes and strips a leading "./". */
sl_status sl_normalize_listed_path(sl_path *name, const char *listed_path, sl_error *err);

/* Binary search for the index of the first item that is not less than `key`. */
size_t sl_find_lower_bound(const void *key, const void *items, size_t count, size_t item_size,
                           int (*compare)(const void *, const void *));

#endif
