#include "tests/integration/fields/edit.h"

#include <string.h>

#include "common/base/string_utils.h"
#include "tests/support/test.h"

static bool is_name_at(const char *position, const char *name)
{
    return strchr(" \n", position[-1]) && sl_starts_with(position, name) &&
           strchr(": ", position[strlen(name)]);
}

const char *edit_find_block(const char *from, const char *name)
{
    for (const char *position = from + 1; *position;
         position += *position == '#' ? strcspn(position, "\n") : 1)
        if (*position == *name && is_name_at(position, name) && sl_starts_with(position + strlen(name), " {"))
            return position + strlen(name) + 2;
    return nullptr;
}

/* Skips one character, or a whole block or list. */
static const char *skip_element(const char *position)
{
    int depth = 0;
    do
        depth += (*position == '{' || *position == '[') - (*position == '}' || *position == ']');
    while (*++position && depth > 0);
    return position;
}

const char *edit_set_field(const char *text, const char *block, const char *field, const char *setting)
{
    const char *start = block;
    while (*start != '}' && !is_name_at(start, field))
        start = *start == '#' ? strchr(start, '\n') : skip_element(start);
    const char *end = start;
    if (*start != '}')
        for (end = strchr(start, ' ') + 1; !strchr(" \n", *end);)
            end = skip_element(end);
    return test_format_string("%.*s%s %s", (int)(start - text), text, setting, end);
}

const char *edit_replace_all(const char *text, const char *old, const char *replacement)
{
    const char *position = strstr(text, old);
    if (!position)
        return text;
    return test_format_string("%.*s%s%s", (int)(position - text), text, replacement,
                              edit_replace_all(position + strlen(old), old, replacement));
}
