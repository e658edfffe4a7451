/* Sanitizes keys, sources and class names into portable file names. */
#ifndef SL_DBTOOL_SHARED_FILE_NAMES_H
#define SL_DBTOOL_SHARED_FILE_NAMES_H

#include "common/base/buffer.h"
#include "common/base/hash_table.h"

/* Leaves space for an extension within the 255-byte limit of file systems. */
typedef struct file_name {
    char text[240];
} file_name;

/* Returns one UTF-8 path component, neither hidden nor reserved, with '_' for each forbidden character. */
file_name sanitize_file_name(sl_bytes text);
bool is_portable_name(const char *name);

/* Decodes one UTF-8 code point, and sets *size to the bytes consumed. Returns -1 for invalid UTF-8, and for
 * characters that one line of XML cannot contain. `text` must not be empty. */
int32_t decode_code_point(sl_bytes text, size_t *size);

/* Appends `number` to the name if `used_names` already has it in `directory`, ignoring case; then inserts
 * it. */
sl_status reserve_unique_name(sl_hash_set *used_names, uint64_t directory, uint64_t number, file_name *name,
                              sl_error *err);

#endif
