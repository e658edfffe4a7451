#include "formats/caffe/path_resolver.h"

#include <stdio.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"

typedef struct path_search {
    sl_file_kind kind;
    sl_path *resolved;
    char tried_paths[1024];
} path_search;

/* SL_NOT_FOUND sets no message. */
static sl_status try_directory(path_search *search, const char *directory, const char *name, sl_error *err)
{
    SL_TRY(sl_path_join(search->resolved, directory, name, err));
    sl_file_kind kind = sl_file_get_kind(search->resolved->text);
    if (kind == search->kind)
        return SL_OK;
    const char *kind_suffix = kind == SL_FILE ? " (a file)" : kind == SL_DIRECTORY ? " (a directory)" : "";
    size_t length = strlen(search->tried_paths), remaining = sizeof search->tried_paths - length;
    if (snprintf(search->tried_paths + length, remaining, "%s%s%s", length ? ", " : "",
                 search->resolved->text, kind_suffix) >= (int)remaining)
        memcpy(search->tried_paths + sizeof search->tried_paths - sizeof "...", "...", sizeof "...");
    return SL_NOT_FOUND;
}

static sl_status search_ancestors(path_search *search, const char *start, const char *name, sl_error *err)
{
    sl_path directory;
    /* A net passed as a string may name a directory that does not exist. */
    if (sl_get_absolute_path(start, directory.text, sizeof directory.text, err) != SL_OK)
        return SL_NOT_FOUND;
    for (;;) {
        sl_status status = try_directory(search, directory.text, name, err);
        if (status != SL_NOT_FOUND || !*sl_path_get_basename(directory.text))
            return status;
        SL_TRY(sl_path_get_parent(&directory, directory.text, err));
    }
}

static sl_status search_from_referrer(path_search *search, const char *directory, const char *name,
                                      sl_error *err)
{
    sl_status status =
        sl_path_is_absolute(name) ? SL_NOT_FOUND : search_ancestors(search, directory, name, err);
    const char *base = sl_path_get_basename(name);
    if (status == SL_NOT_FOUND && *base && base != name)
        status = try_directory(search, directory, base, err);
    return status;
}

static sl_status compare_files(const char *first, const char *second, bool *equal, sl_error *err)
{
    sl_path absolute[2];
    SL_TRY(sl_get_absolute_path(first, absolute[0].text, sizeof absolute[0].text, err));
    SL_TRY(sl_get_absolute_path(second, absolute[1].text, sizeof absolute[1].text, err));
    *equal = strcmp(absolute[0].text, absolute[1].text) == 0;
    uint64_t size = sl_file_get_stamp(first).size;
    if (*equal || size != sl_file_get_stamp(second).size)
        return SL_OK;
    sl_buffer contents[2] = {};
    sl_status status = sl_read_file(first, size, &contents[0], err);
    if (status == SL_OK)
        status = sl_read_file(second, size, &contents[1], err);
    *equal = status == SL_OK && contents[0].size == contents[1].size &&
             (!size || memcmp(contents[0].data, contents[1].data, contents[0].size) == 0);
    sl_buffer_free(&contents[0]);
    sl_buffer_free(&contents[1]);
    return status;
}

/* For the relative `name` of a file that exists in the working directory. */
static sl_status reject_other_match(const char *name, const char *referrer_directory, sl_error *err)
{
    sl_path other;
    path_search search = {.kind = SL_FILE, .resolved = &other};
    sl_status status = search_from_referrer(&search, referrer_directory, name, err);
    if (status != SL_OK)
        return status == SL_NOT_FOUND ? SL_OK : status;
    bool equal;
    SL_TRY(compare_files(name, other.text, &equal, err));
    if (equal)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "'%.400s' is ambiguous: the file in the working directory differs from %s; give an "
                   "absolute path, or remove one of them",
                   name, other.text);
}

sl_status sl_resolve_path(const char *name, sl_file_kind kind, const char *referrer, sl_path *resolved,
                          sl_error *err)
{
    sl_path requested, referrer_directory;
    SL_TRY(sl_path_get_parent(&referrer_directory, referrer, err));
    SL_TRY(sl_path_format(&requested, err, "%s", name));
    for (char *cursor = requested.text; (cursor = strchr(cursor, '\\'));)
        *cursor = '/';
    sl_path_trim_slashes(&requested);
    if (!*requested.text)
        return sl_fail(err, SL_NOT_FOUND, "the path is empty");

    path_search search = {.kind = kind, .resolved = resolved};
    sl_status status = try_directory(&search, ".", requested.text, err);
    if (status == SL_OK && kind == SL_FILE && !sl_path_is_absolute(requested.text))
        return reject_other_match(requested.text, referrer_directory.text, err);
    if (status != SL_NOT_FOUND)
        return status;
    status = search_from_referrer(&search, referrer_directory.text, requested.text, err);
    if (status == SL_NOT_FOUND)
        return sl_fail(err, status, "cannot find the %s '%.400s'; looked for %s",
                       kind == SL_DIRECTORY ? "directory" : "file", name, search.tried_paths);
    if (status == SL_OK)
        sl_log("Using %s for '%s'", resolved->text, name);
    return status;
}
