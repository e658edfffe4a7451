#include "common/base/path.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool is_slash(char character)
{
    return character == '/' || character == '\\';
}

static size_t get_root_length(const char *path)
{
    size_t drive = isalpha((unsigned char)path[0]) && path[1] == ':' ? 2 : 0;
    return drive + is_slash(path[drive]);
}

sl_status sl_path_format(sl_path *path, sl_error *err, const char *format, ...)
{
    sl_path formatted;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(formatted.text, sizeof formatted.text, format, args);
    va_end(args);
    if (length < 0 || length >= SL_PATH_MAX)
        return sl_fail(err, SL_INVALID, "%.80s...: the path is longer than %d bytes; use a shorter one",
                       formatted.text, SL_PATH_MAX - 1);
    memcpy(path->text, formatted.text, (size_t)length + 1);
    return SL_OK;
}

sl_status sl_path_join(sl_path *path, const char *directory, const char *name, sl_error *err)
{
    if (!*directory || strcmp(directory, ".") == 0 || sl_path_is_absolute(name))
        return sl_path_format(path, err, "%s", name);
    return sl_path_format(path, err, "%s%s%s", directory,
                          is_slash(directory[strlen(directory) - 1]) ? "" : "/", name);
}

sl_status sl_path_get_parent(sl_path *path, const char *child, sl_error *err)
{
    SL_TRY(sl_path_format(path, err, "%s", child));
    sl_path_trim_slashes(path);
    path->text[sl_path_get_basename(path->text) - path->text] = 0;
    sl_path_trim_slashes(path);
    return *path->text ? SL_OK : sl_path_format(path, err, ".");
}

const char *sl_path_get_basename(const char *path)
{
    const char *name = path + strlen(path), *root_end = path + get_root_length(path);
    while (name > root_end && !is_slash(name[-1]))
        name--;
    return name;
}

void sl_path_trim_slashes(sl_path *path)
{
    size_t length = strlen(path->text), root = get_root_length(path->text);
    while (length > root && is_slash(path->text[length - 1]))
        path->text[--length] = 0;
}

bool sl_path_is_absolute(const char *path)
{
    return get_root_length(path) > 0;
}
