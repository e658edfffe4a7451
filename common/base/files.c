#include "common/base/files.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "common/platform/process.h"

sl_status sl_read_file_range(sl_file *file, uint64_t offset, size_t size, sl_buffer *content, sl_error *err)
{
    SL_TRY(sl_buffer_resize(content, size, err));
    return sl_file_read_at(file, offset, content->data, size, err);
}

static sl_status read_whole_file(sl_file *file, const char *path, uint64_t limit, sl_buffer *content,
                                 sl_error *err)
{
    uint64_t size;
    SL_TRY(sl_file_get_size(file, &size, err));
    if (size > limit)
        return sl_fail(err, SL_INVALID,
                       "%s: at %s it is past the limit of %s; check that it is the right file", path,
                       sl_format_size(size).text, sl_format_size(limit).text);
    return sl_read_file_range(file, 0, size, content, err);
}

sl_status sl_read_file(const char *path, uint64_t limit, sl_buffer *content, sl_error *err)
{
    sl_file *file;
    SL_TRY(sl_file_open(path, &file, err));
    sl_status status = read_whole_file(file, path, limit, content, err);
    sl_file_close(file);
    return status;
}

sl_status sl_write_file(const char *path, sl_bytes content, sl_error *err)
{
    sl_path temporary, directory;
    SL_TRY(sl_path_get_parent(&directory, path, err));
    SL_TRY(sl_path_format(&temporary, err, "%s.%lu.tmp", path, sl_process_get_id()));
    sl_file *file;
    SL_TRY(sl_file_create(temporary.text, &file, err));
    sl_status status = sl_file_write(file, content.data, content.size, err);
    if (status == SL_OK)
        status = sl_file_sync(file, err);
    sl_file_close(file);
    if (status == SL_OK)
        status = sl_rename(temporary.text, path, err);
    if (status == SL_OK)
        return sl_directory_sync(directory.text, err);
    sl_error ignored;
    (void)sl_remove(temporary.text, &ignored);
    return status;
}

sl_status sl_make_directories(const char *path, sl_error *err)
{
    sl_path prefix;
    SL_TRY(sl_path_format(&prefix, err, "%s", path));
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/' && path[end] != '\\')
            continue;
        prefix.text[end] = 0;
        /* Only the last component must succeed: a drive, a network share or an unreadable parent can fail. */
        sl_status status = sl_directory_create(prefix.text, err);
        if (end == length && status != SL_OK && sl_file_get_kind(path) != SL_DIRECTORY)
            return status;
        prefix.text[end] = path[end];
    }
    return SL_OK;
}

sl_status sl_remove_tree(const char *path, sl_error *err)
{
    if (sl_is_link(path) || sl_file_get_kind(path) != SL_DIRECTORY)
        return sl_remove(path, err);
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(path, &listing, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        const char *child = sl_arena_printf(&listing.names, "%s/%s", path, listing.entries[i].name);
        status = child ? sl_remove_tree(child, err) : sl_fail_memory(err);
    }
    sl_directory_listing_free(&listing);
    return status == SL_OK ? sl_remove(path, err) : status;
}

static sl_status append_entry(void *context, sl_directory_entry entry, sl_error *err)
{
    sl_directory_listing *listing = context;
    SL_TRY(SL_RESERVE(listing->entries, listing->capacity, listing->count + 1, err));
    entry.name = sl_arena_strndup(&listing->names, entry.name, strlen(entry.name));
    if (!entry.name)
        return sl_fail_memory(err);
    listing->entries[listing->count++] = entry;
    return SL_OK;
}

static int compare_entry_names(const void *a, const void *b)
{
    return strcmp(((const sl_directory_entry *)a)->name, ((const sl_directory_entry *)b)->name);
}

sl_status sl_list_directory(const char *path, sl_directory_listing *listing, sl_error *err)
{
    *listing = (sl_directory_listing){0};
    sl_status status = sl_directory_visit(path, append_entry, listing, err);
    if (status != SL_OK)
        sl_directory_listing_free(listing);
    else if (listing->count)
        qsort(listing->entries, listing->count, sizeof *listing->entries, compare_entry_names);
    return status;
}

void sl_directory_listing_free(sl_directory_listing *listing)
{
    free(listing->entries);
    sl_arena_free(&listing->names);
    *listing = (sl_directory_listing){0};
}
