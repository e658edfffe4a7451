#include "formats/datasets/image_resolver.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *const image_directories[] = {"JPEGImages", "images", "Images", "imgs",
                                                "img",        "data",   "Data"};
#define ANNOTATION_DIRECTORIES "annotations|annotation|labels|xml|xmls"

static int compare_by_stem(const void *a, const void *b)
{
    const char *first = sl_path_get_basename(*(const char *const *)a),
               *second = sl_path_get_basename(*(const char *const *)b);
    size_t first_length = sl_get_stem_length(first), second_length = sl_get_stem_length(second);
    int order = memcmp(first, second, SL_MIN(first_length, second_length));
    return order ? order : (first_length > second_length) - (first_length < second_length);
}

static int compare_stem_upper_bound(const void *key, const void *item)
{
    return compare_by_stem(key, item) >= 0;
}

void sl_stem_index_sort(sl_stem_index *index)
{
    qsort(index->names, index->count, sizeof *index->names, compare_by_stem);
}

size_t sl_stem_index_find(const sl_stem_index *index, const char *name, const char *const **first)
{
    size_t start = sl_find_lower_bound(&name, index->names, index->count, sizeof name, compare_by_stem);
    *first = index->names + start;
    return sl_find_lower_bound(&name, index->names, index->count, sizeof name, compare_stem_upper_bound) -
           start;
}

static bool has_directory(const sl_source *source, const char *prefix)
{
    size_t index = sl_source_find_image_index(source, prefix);
    return index < source->image_count && sl_starts_with(source->images[index], prefix);
}

static sl_status open_explicit_directory(sl_images *images, const char *directory, bool list_directory,
                                         sl_error *err)
{
    if (sl_file_get_kind(directory) == SL_DIRECTORY) {
        images->source = &images->owned_source;
        images->owned_source = (sl_source){.path = directory, .directory = directory};
        return list_directory ? sl_source_open(directory, nullptr, &images->owned_source, err) : SL_OK;
    }
    SL_TRY(sl_normalize_listed_path(&images->prefix, directory, err));
    sl_path_trim_slashes(&images->prefix);
    SL_TRY(sl_path_format(&images->prefix, err, "%s/", images->prefix.text));
    return has_directory(images->source, images->prefix.text)
               ? SL_OK
               : sl_fail(err, SL_NOT_FOUND, "%s: there is no such directory of images; check --images",
                         directory);
}

sl_status sl_images_open(sl_dataset *dataset, bool list_directory, sl_error *err)
{
    sl_images *images = dataset->images;
    images->source = dataset->source;
    images->has_explicit_directory = dataset->options.images;
    if (images->has_explicit_directory)
        SL_TRY(open_explicit_directory(images, dataset->options.images, list_directory, err));
    images->used = calloc(images->source->image_count + 1, sizeof *images->used);
    return images->used ? SL_OK : sl_fail_memory(err);
}

void sl_images_close(sl_images *images)
{
    sl_source_close(&images->owned_source);
    free(images->used);
    free(images->stems.names);
}

sl_status sl_images_build_index(sl_images *images, sl_error *err)
{
    const sl_source *source = images->source;
    if (images->stems.names)
        return SL_OK;
    if (!(images->stems.names = calloc(source->image_count + 1, sizeof *images->stems.names)))
        return sl_fail_memory(err);
    for (size_t i = 0; i < source->image_count; i++)
        if (sl_starts_with(source->images[i], images->prefix.text) &&
            !sl_find_directory_component(source->images[i], SL_MASK_DIRECTORIES))
            images->stems.names[images->stems.count++] = source->images[i];
    sl_stem_index_sort(&images->stems);
    return SL_OK;
}

/* A dot in a name does not always start an extension. */
static int get_image_stem_length(const char *name)
{
    return (int)(sl_is_image_name(name) ? sl_get_stem_length(name) : strlen(name));
}

static sl_status find_in_listing(const sl_source *source, const char *name, sl_resolved_file *found,
                                 sl_error *err)
{
    size_t index = sl_source_find_image_index(source, name);
    if (index < source->image_count && strcmp(source->images[index], name) == 0)
        return sl_source_get_image(source, index, found, err);
    sl_path prefix;
    SL_TRY(sl_path_format(&prefix, err, "%.*s.", get_image_stem_length(name), name));
    size_t best = SL_UNLISTED;
    for (index = sl_source_find_image_index(source, prefix.text);
         index < source->image_count && sl_starts_with(source->images[index], prefix.text); index++)
        if (sl_get_stem_length(source->images[index]) + 1 == strlen(prefix.text) &&
            (best == SL_UNLISTED || sl_equals_ignore_case(source->images[index], name)))
            best = index;
    return best == SL_UNLISTED ? SL_NOT_FOUND : sl_source_get_image(source, best, found, err);
}

static sl_status try_on_disk(const char *directory, const char *name, sl_resolved_file *found, sl_error *err)
{
    SL_TRY(sl_resolved_file_init(directory, name, found, err));
    if (sl_file_get_kind(found->file.path) == SL_FILE)
        return SL_OK;
    found->file.name = nullptr;
    return SL_NOT_FOUND;
}

static sl_status find_on_disk(const char *directory, const char *name, sl_resolved_file *found, sl_error *err)
{
    enum { COMMON_EXTENSION_COUNT = 4 };
    sl_status status = try_on_disk(directory, name, found, err);
    if (status != SL_NOT_FOUND)
        return status;
    found->path.text[sl_get_directory_length(found->path.text)] = 0;
    if (sl_file_get_kind(found->path.text) != SL_DIRECTORY)
        return SL_NOT_FOUND;
    int stem_length = get_image_stem_length(name);
    for (int i = 0; i < 2 * COMMON_EXTENSION_COUNT && status == SL_NOT_FOUND; i++) {
        sl_path candidate;
        SL_TRY(sl_path_format(&candidate, err, "%.*s.%s", stem_length, name, sl_image_extensions[i / 2]));
        for (char *cursor = candidate.text + stem_length; i % 2 && *cursor; cursor++)
            *cursor = (char)toupper((unsigned char)*cursor);
        status = try_on_disk(directory, candidate.text, found, err);
    }
    return status;
}

sl_status sl_images_find(const sl_images *images, const char *name, sl_resolved_file *found, sl_error *err)
{
    const sl_source *source = images->source;
    if (source->absolute && sl_starts_with(name, source->absolute))
        name += strlen(source->absolute);
    if (source->fully_listed && !sl_path_is_absolute(name) && !sl_starts_with(name, "../"))
        return find_in_listing(source, name, found, err);
    return source->directory ? find_on_disk(source->directory, name, found, err) : SL_NOT_FOUND;
}

/* Tries `name` relative to resolver->base. */
static sl_status search_base_directory(const sl_image_resolver *resolver, const char *name,
                                       sl_resolved_file *found, sl_error *err)
{
    sl_path path;
    name = sl_strip_directories(name, resolver->strip_count);
    size_t base = sl_path_is_absolute(name) ? 0 : strlen(resolver->base.text);
    for (; base && sl_starts_with(name, "../") && !sl_starts_with(resolver->base.text, "../");
         name += strlen("../"))
        for (base--; base && resolver->base.text[base - 1] != '/';)
            base--;
    SL_TRY(sl_path_format(&path, err, "%.*s%s", (int)base, resolver->base.text, name));
    return sl_images_find(resolver->images, path.text, found, err);
}

/* Searches `root` and its conventional subdirectories, the split's own first. */
static sl_status search_root_directory(sl_image_resolver *resolver, const char *root, const char *name,
                                       sl_resolved_file *found, sl_error *err)
{
    sl_status status = SL_NOT_FOUND;
    for (size_t i = 0; i < 2 * (SL_COUNT(image_directories) + 1) && status == SL_NOT_FOUND; i++) {
        size_t directory = i % (SL_COUNT(image_directories) + 1);
        bool in_split = i <= SL_COUNT(image_directories);
        SL_TRY(sl_path_format(&resolver->base, err, "%s%s%s%s%s", root,
                              directory ? image_directories[directory - 1] : "", directory ? "/" : "",
                              in_split ? resolver->split : "", in_split ? "/" : ""));
        status = search_base_directory(resolver, name, found, err);
    }
    return status;
}

/* For images in a directory tree parallel to that of the annotations. */
static sl_status search_parallel_tree(sl_image_resolver *resolver, const char *name, sl_resolved_file *found,
                                      sl_error *err)
{
    const char *referrer = resolver->referrer,
               *directory = sl_find_directory_component(referrer, ANNOTATION_DIRECTORIES);
    sl_status status = SL_NOT_FOUND;
    for (size_t i = 0; directory && i < SL_COUNT(image_directories) && status == SL_NOT_FOUND; i++) {
        const char *rest = strchr(directory, '/');
        SL_TRY(sl_path_format(&resolver->base, err, "%.*s%s%.*s", (int)(directory - referrer), referrer,
                              image_directories[i], (int)sl_get_directory_length(rest), rest));
        status = search_base_directory(resolver, name, found, err);
    }
    return status;
}

/* Searches from the list's directory upward. For an explicit file, also its parents and the working
 * directory. */
static sl_status search_ancestors(sl_image_resolver *resolver, const char *name, sl_resolved_file *found,
                                  sl_error *err)
{
    const sl_images *images = resolver->images;
    if (images->has_explicit_directory)
        return search_root_directory(resolver, images->prefix.text, name, found, err);
    sl_status status = search_parallel_tree(resolver, name, found, err);
    sl_path root;
    SL_TRY(sl_path_format(&root, err, "%s", resolver->referrer));
    for (size_t length = 1; length && status == SL_NOT_FOUND;) {
        root.text[length = sl_get_directory_length(root.text)] = 0;
        status = search_root_directory(resolver, root.text, name, found, err);
        if (length)
            root.text[length - 1] = 0;
    }
    /* If the source is a directory of annotations, the images are in a sibling directory. */
    if (status == SL_NOT_FOUND && images->source->directory && !images->source->image_count)
        status = search_root_directory(resolver, "../", name, found, err);
    if (status != SL_NOT_FOUND || !images->source->explicit_file)
        return status;
    SL_TRY(sl_path_format(&resolver->base, err, "../../"));
    if ((status = search_base_directory(resolver, name, found, err)) != SL_NOT_FOUND)
        return status;
    SL_TRY(sl_get_absolute_path(".", root.text, sizeof root.text, err));
    SL_TRY(sl_path_format(&resolver->base, err, "%s/", root.text));
    return search_base_directory(resolver, name, found, err);
}

/* Whether the directories of `name` are a suffix of those of `candidate`. */
static bool ends_with_directories(const char *candidate, const char *name)
{
    size_t candidate_length = sl_get_directory_length(candidate), name_length = sl_get_directory_length(name);
    return candidate_length >= name_length &&
           strncmp(candidate + candidate_length - name_length, name, name_length) == 0 &&
           (candidate_length == name_length || candidate[candidate_length - name_length - 1] == '/');
}

/* Finds the unique image with this stem anywhere under `prefix`, excluding other splits. */
static sl_status search_by_stem(sl_image_resolver *resolver, const char *prefix, const char *name,
                                sl_resolved_file *found, sl_error *err)
{
    enum { MAX_CANDIDATES = 1000 };
    SL_TRY(sl_images_build_index(resolver->images, err));
    sl_path key;
    SL_TRY(sl_path_format(&key, err, "%.*s.", get_image_stem_length(name), name));
    const char *const *candidates, *match = nullptr;
    size_t count = sl_stem_index_find(&resolver->images->stems, key.text, &candidates);
    for (size_t i = 0; i < count && count <= MAX_CANDIDATES; i++) {
        sl_short_text split = sl_find_split_in_path(candidates[i]);
        if (!sl_starts_with(candidates[i], prefix) ||
            !(resolver->ignore_directories || ends_with_directories(candidates[i], name)) ||
            (*split.text && sl_is_split_name(resolver->split, strlen(resolver->split)) &&
             !sl_starts_with(split.text, resolver->split) && !sl_starts_with(resolver->split, split.text)))
            continue;
        if (match)
            return sl_fail(err, SL_INVALID, "the image %s could be %s or %s; say where it is with --images",
                           name, match, candidates[i]);
        match = candidates[i];
    }
    return match ? find_in_listing(resolver->images->source, match, found, err) : SL_NOT_FOUND;
}

/* Paths from another machine have leading directories that must be stripped. */
static sl_status infer_base_directory(sl_image_resolver *resolver, const char *name, sl_resolved_file *found,
                                      sl_error *err)
{
    enum { MAX_STRIP_COUNT = 64 };
    for (resolver->strip_count = 0;; resolver->strip_count++) {
        sl_status status = search_ancestors(resolver, name, found, err);
        resolver->has_base = status == SL_OK && (resolver->strip_count || !sl_path_is_absolute(name));
        if (status != SL_NOT_FOUND)
            return status;
        if (resolver->strip_count == MAX_STRIP_COUNT ||
            !strchr(sl_strip_directories(name, resolver->strip_count), '/'))
            return search_by_stem(resolver, "", name, found, err);
    }
}

sl_status sl_image_resolver_find(sl_image_resolver *resolver, const char *name, sl_resolved_file *found,
                                 sl_error *err)
{
    sl_status status = resolver->has_base ? search_base_directory(resolver, name, found, err)
                                          : infer_base_directory(resolver, name, found, err);
    if (status == SL_NOT_FOUND && resolver->has_base && sl_path_is_absolute(name))
        status = sl_images_find(resolver->images, name, found, err);
    if (status == SL_NOT_FOUND && resolver->has_base && !strchr(name, '/'))
        status = search_by_stem(resolver, resolver->base.text, name, found, err);
    if (status == SL_NOT_FOUND)
        return sl_fail(err, status,
                       "the image %s is missing; restore it, or say where the images are with --images",
                       name);
    return status;
}
