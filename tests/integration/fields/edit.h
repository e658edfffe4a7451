/* Edits one field of a prototxt that has a space around each brace and no brace inside a string. */
#ifndef SL_TESTS_INTEGRATION_FIELDS_EDIT_H
#define SL_TESTS_INTEGRATION_FIELDS_EDIT_H

/* Returns the body of the first block called `name` after `from`, or NULL. Skips comments. */
const char *edit_find_block(const char *from, const char *name);

/* Returns `text` with `setting`, which may be empty, replacing the first occurrence of `field` in `block`, or
 * appended if there is none. */
const char *edit_set_field(const char *text, const char *block, const char *field, const char *setting);

const char *edit_replace_all(const char *text, const char *old, const char *replacement);

#endif
