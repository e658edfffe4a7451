#include "formats/datasets/source.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/path.h"
#include "common/platform/process.h"
#include "formats/datasets/archive.h"
#include "formats/datasets/path_patterns.h"

enum { NAME_BLOCK_BYTES = 64 << 10, MIN_PROBE_BYTES = 4 << 10, MAX_PROBE_BYTES = 16 << 20 };
enum { MAX_DIRECTORY_VISITS = 256 };

/* An image's byte range in an unpacked archive. It is stored just before the image's name. */
typedef struct byte_range {
    uint64_t offset, size;
} byte_range;

static bool is_hidden(const char *name)
{
    return (name[0] == '.' && !sl_starts_with(name, "../")) || strstr(name, "/.");
}

static sl_status add_image(sl_source *source, const char *name, byte_range range, sl_error *err)
{
    size_t header_size = source->directory ? 0 : sizeof range, size = header_size + strlen(name) + 1;
    if (size > source->name_block_remaining) {
        source->name_block_remaining = SL_MAX(size, NAME_BLOCK_BYTES);
        if (!(source->name_block = sl_arena_alloc(&source->names, source->name_block_remaining, 1)))
            return sl_fail_memory(err);
    }
    SL_TRY(SL_RESERVE(source->images, source->image_capacity, source->image_count + 1, err));
    memcpy(source->name_block, &range, header_size);
    source->images[source->image_count++] =
        memcpy(source->name_block + header_size, name, size - header_size);
    source->name_block += size;
    source->name_block_remaining -= size;
    return SL_OK;
}

static byte_range get_image_range(const char *name)
{
    byte_range range;
    memcpy(&range, name - sizeof range, sizeof range);
    return range;
}

static sl_status add_file(sl_source *source, sl_source_file file, sl_error *err)
{
    if (!file.name || !file.display_name)
        return sl_fail_memory(err);
    SL_TRY(SL_RESERVE(source->files, source->capacity, source->count + 1, err));
    source->files[source->count++] = file;
    return SL_OK;
}

typedef struct directory_walk {
    sl_source *source;
    const struct directory_walk *parent;
    const char *prefix; /* The directory's name within the dataset: empty, or ending in a slash. */
    const char *absolute;
    json_t *visits; /* The visit count of each absolute path. */
} directory_walk;

/* A few symlinks can create exponentially many paths to one directory. */
static sl_status count_visit(json_t *visits, const char *path, const char *absolute, sl_error *err)
{
    json_int_t count = json_integer_value(json_object_get(visits, absolute)) + 1;
    if (count > MAX_DIRECTORY_VISITS)
        return sl_fail(err, SL_INVALID,
                       "%s: links lead to this directory in over %d ways; remove them, or name the dataset's "
                       "own directory",
                       path, MAX_DIRECTORY_VISITS);
    return json_object_set_new_nocheck(visits, absolute, json_integer(count)) ? sl_fail_memory(err) : SL_OK;
}

static sl_status add_entry(void *context, sl_directory_entry entry, sl_error *err);

static sl_status add_subdirectory(const directory_walk *parent, const char *name, sl_error *err)
{
    sl_source *source = parent->source;
    sl_path path, absolute;
    SL_TRY(sl_path_format(&path, err, "%s/%s", source->directory, name));
    SL_TRY(sl_get_absolute_path(path.text, absolute.text, sizeof absolute.text, err));
    for (const directory_walk *ancestor = parent; ancestor; ancestor = ancestor->parent)
        if (strcmp(ancestor->absolute, absolute.text) == 0) /* A symlink cycle. */
            return SL_OK;
    SL_TRY(count_visit(parent->visits, path.text, absolute.text, err));
    directory_walk walk = {source, parent, sl_arena_printf(&source->names, "%s/", name), absolute.text,
                           parent->visits};
    return walk.prefix ? sl_directory_visit(path.text, add_entry, &walk, err) : sl_fail_memory(err);
}

static sl_status add_entry(void *context, sl_directory_entry entry, sl_error *err)
{
    const directory_walk *walk = context;
    sl_source *source = walk->source;
    if (sl_is_interrupted())
        return sl_fail(err, SL_INTERRUPTED, "interrupted");
    if (is_hidden(entry.name) || strcmp(entry.name, "lost+found") == 0)
        return SL_OK;
    sl_path name;
    SL_TRY(sl_path_format(&name, err, "%s%s", walk->prefix, entry.name));
    if (entry.kind == SL_DIRECTORY) {
        sl_status status = source->fully_listed ? add_subdirectory(walk, name.text, err) : SL_OK;
        if (status != SL_IO)
            return status;
        sl_log("Warning: %s", err->message);
        source->listing_error = sl_arena_printf(&source->names, "%s", err->message);
        return source->listing_error ? SL_OK : sl_fail_memory(err);
    }
    if (sl_is_image_name(entry.name))
        return source->fully_listed ? add_image(source, name.text, (byte_range){0, 0}, err) : SL_OK;
    if (!source->fully_listed && sl_has_extension(entry.name, "xml"))
        return SL_OK;
    const char *path = sl_arena_printf(&source->names, "%s/%s", source->directory, name.text);
    return add_file(source,
                    (sl_source_file){.name = path ? path + strlen(source->directory) + 1 : nullptr,
                                     .display_name = path,
                                     .path = path},
                    err);
}

static sl_status add_directory(sl_source *source, sl_path *directory, sl_error *err)
{
    sl_path absolute;
    sl_path_trim_slashes(directory);
    SL_TRY(sl_get_absolute_path(directory->text, absolute.text, sizeof absolute.text, err));
    source->directory = sl_arena_printf(&source->names, "%s", directory->text);
    source->absolute = sl_arena_printf(&source->names, "%s/", absolute.text);
    directory_walk walk = {source, nullptr, "", absolute.text, json_object()};
    sl_status status = source->directory && source->absolute && walk.visits
                           ? sl_directory_visit(directory->text, add_entry, &walk, err)
                           : sl_fail_memory(err);
    json_decref(walk.visits);
    return status;
}

static sl_status add_member(void *context, const char *member_name, uint64_t offset, uint64_t size,
                            sl_error *err)
{
    sl_source *source = context;
    sl_path name;
    SL_TRY(sl_normalize_listed_path(&name, member_name, err));
    if (is_hidden(name.text))
        return SL_OK;
    if (sl_is_image_name(name.text))
        return add_image(source, name.text, (byte_range){offset, size}, err);
    const char *display_name = sl_arena_printf(&source->names, "%s: %s", source->path, name.text);
    sl_source_file file = {.name = display_name ? display_name + strlen(display_name) - strlen(name.text)
                                                : nullptr,
                           .display_name = display_name,
                           .path = source->scratch,
                           .unpacked = true,
                           .offset = offset,
                           .size = size};
    return add_file(source, file, err);
}

static sl_status add_archive(sl_source *source, sl_error *err)
{
    sl_file *out;
    SL_TRY(sl_file_create(source->scratch, &out, err));
    sl_status status = sl_archive_unpack(source->path, out, add_member, source, err);
    sl_file_close(out);
    return status;
}

bool sl_source_probe_image(const sl_source_file *file, sl_image_info *info)
{
    sl_buffer prefix = {0};
    sl_error ignored;
    sl_status status = SL_CORRUPT;
    for (size_t size = MIN_PROBE_BYTES; status == SL_CORRUPT && size <= MAX_PROBE_BYTES; size *= 16) {
        status = sl_source_file_read_prefix(file, size, &prefix, &ignored);
        if (status == SL_OK)
            status = sl_image_probe(sl_buffer_get_bytes(&prefix), info, &ignored);
        if (prefix.size < size)
            break;
    }
    sl_buffer_free(&prefix);
    return status == SL_OK;
}

/* An image may have any extension, or none. */
static sl_status detect_images_by_content(sl_source *source, sl_error *err)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < source->count; i++) {
        sl_source_file file = source->files[i];
        sl_image_info info;
        if (!sl_has_extension(file.name, "xml|txt|json|gz|bin") && sl_source_probe_image(&file, &info))
            SL_TRY(add_image(source, file.name, (byte_range){file.offset, file.size}, err));
        else
            source->files[kept_count++] = file;
    }
    source->count = kept_count;
    return SL_OK;
}

/* Of two members with one name the later sorts first, since tar updates a file by appending it. */
static int compare_files_by_name(const void *a, const void *b)
{
    const sl_source_file *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : (first->offset < second->offset) - (first->offset > second->offset);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_files(sl_source *source)
{
    size_t kept_count = 0;
    if (source->count)
        qsort(source->files, source->count, sizeof *source->files, compare_files_by_name);
    for (size_t i = 0; i < source->count; i++)
        if (!kept_count || strcmp(source->files[kept_count - 1].name, source->files[i].name) != 0)
            source->files[kept_count++] = source->files[i];
    source->count = kept_count;
}

static void sort_images(sl_source *source)
{
    const char **images = source->images;
    size_t kept_count = 0;
    if (source->image_count)
        qsort(images, source->image_count, sizeof *images, compare_strings);
    for (size_t i = 0; i < source->image_count; i++)
        if (source->directory || !kept_count || strcmp(images[kept_count - 1], images[i]) != 0)
            images[kept_count++] = images[i];
        else if (get_image_range(images[i]).offset > get_image_range(images[kept_count - 1]).offset)
            images[kept_count - 1] = images[i];
    source->image_count = kept_count;
}

static sl_status add_file_and_siblings(sl_source *source, sl_error *err)
{
    sl_path directory;
    SL_TRY(sl_path_get_parent(&directory, source->path, err));
    SL_TRY(add_directory(source, &directory, err));
    sl_source_file file = {
        .name = sl_path_get_basename(source->path), .display_name = source->path, .path = source->path};
    SL_TRY(add_file(source, file, err));
    sort_files(source);
    sl_source_file *explicit_file = &source->files[sl_source_find_file_index(source, file.name)];
    *explicit_file = file;
    source->explicit_file = explicit_file;
    return SL_OK;
}

sl_status sl_source_open(const char *path, const char *scratch, sl_source *source, sl_error *err)
{
    *source = (sl_source){.path = path, .scratch = scratch};
    sl_file_kind kind = sl_file_get_kind(path);
    if (kind == SL_ABSENT)
        return sl_fail(err, SL_NOT_FOUND, "%s: there is no such file or directory; check the path", path);
    if (kind == SL_FILE && !sl_is_archive_name(path))
        return add_file_and_siblings(source, err);
    source->fully_listed = true;
    sl_path directory;
    SL_TRY(sl_path_format(&directory, err, "%s", path));
    SL_TRY(kind == SL_FILE ? add_archive(source, err) : add_directory(source, &directory, err));
    SL_TRY(detect_images_by_content(source, err));
    sort_files(source);
    sort_images(source);
    return SL_OK;
}

sl_status sl_resolved_file_init(const char *directory, const char *name, sl_resolved_file *found,
                                sl_error *err)
{
    found->index = SL_UNLISTED;
    found->file = (sl_source_file){
        .name = found->name.text, .display_name = found->path.text, .path = found->path.text};
    SL_TRY(sl_path_format(&found->name, err, "%s", name));
    return *directory ? sl_path_join(&found->path, directory, name, err)
                      : sl_path_format(&found->path, err, "%s", name);
}

sl_status sl_source_get_image(const sl_source *source, size_t index, sl_resolved_file *found, sl_error *err)
{
    const char *name = source->images[index];
    found->index = index;
    found->file = (sl_source_file){.name = name, .display_name = found->path.text, .path = found->path.text};
    if (source->directory)
        return sl_path_format(&found->path, err, "%s/%s", source->directory, name);
    found->file.path = source->scratch;
    found->file.unpacked = true;
    found->file.offset = get_image_range(name).offset;
    found->file.size = get_image_range(name).size;
    return sl_path_format(&found->path, err, "%s: %s", source->path, name);
}

size_t sl_source_find_image_index(const sl_source *source, const char *name)
{
    return sl_find_lower_bound(&name, source->images, source->image_count, sizeof name, compare_strings);
}

size_t sl_source_find_file_index(const sl_source *source, const char *name)
{
    sl_source_file key = {.name = name, .offset = UINT64_MAX};
    return sl_find_lower_bound(&key, source->files, source->count, sizeof key, compare_files_by_name);
}

const sl_source_file *sl_source_find_by_stem(const sl_source *source, const char *stem, size_t length,
                                             const char *extensions)
{
    sl_path prefix;
    snprintf(prefix.text, sizeof prefix.text, "%.*s.", (int)length, stem);
    for (size_t i = sl_source_find_file_index(source, prefix.text);
         i < source->count && sl_starts_with(source->files[i].name, prefix.text); i++)
        if (sl_get_stem_length(source->files[i].name) == length &&
            sl_has_extension(source->files[i].name, extensions))
            return &source->files[i];
    return nullptr;
}

void sl_source_close(sl_source *source)
{
    free(source->files);
    free(source->images);
    sl_arena_free(&source->names);
    *source = (sl_source){0};
}

sl_canonical_name sl_source_get_canonical_name(const sl_source_file *file)
{
    sl_canonical_name name;
    snprintf(name.text, sizeof name.text, "%s", sl_path_get_basename(file->name));
    for (char *cursor = name.text; *cursor; cursor++)
        if (*cursor >= 'A' && *cursor <= 'Z')
            *cursor += 'a' - 'A';
    if (sl_ends_with_ignore_case(name.text, ".gz"))
        name.text[strlen(name.text) - strlen(".gz")] = 0;
    return name;
}

static int get_path_depth(const sl_source_file *file)
{
    int depth = 0;
    for (const char *cursor = file->name; *cursor; cursor++)
        depth += *cursor == '/';
    return depth;
}

sl_status sl_source_select_preferred(const sl_source *source, const sl_source_file *candidate,
                                     const sl_source_file **preferred, sl_error *err)
{
    if (!*preferred || candidate == source->explicit_file ||
        get_path_depth(candidate) < get_path_depth(*preferred))
        *preferred = candidate;
    size_t directory_length = (size_t)(sl_path_get_basename(candidate->name) - candidate->name);
    if (get_path_depth(candidate) == get_path_depth(*preferred) &&
        strncmp(candidate->name, (*preferred)->name, directory_length) != 0)
        return sl_fail(err, SL_INVALID, "%s: holds both %s and %s; name the directory of one dataset",
                       source->path, (*preferred)->name, candidate->name);
    return SL_OK;
}

sl_status sl_source_find(const sl_source *source, const char *canonical_name, const sl_source_file **found,
                         sl_error *err)
{
    *found = nullptr;
    for (size_t i = 0; i < source->count; i++)
        if (strcmp(sl_source_get_canonical_name(&source->files[i]).text, canonical_name) == 0)
            SL_TRY(sl_source_select_preferred(source, &source->files[i], found, err));
    return SL_OK;
}
