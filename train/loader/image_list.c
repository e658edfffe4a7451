#include "train/loader/image_list.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "formats/caffe/path_resolver.h"
#include "formats/caffe/record.h"
#include "formats/datasets/image_list.h"

enum { MAX_FILE_BYTES = 2000000000 };

typedef struct listed_image {
    const char *name;
    uint64_t line;
    int32_t label;
} listed_image;

typedef struct image_list {
    const char *path;
    listed_image *images;
    size_t count, capacity;
    bool labelled, has_root;
    sl_path prefix;
    sl_arena names;
} image_list;

static sl_status add_image(void *context, const sl_list_entry *entry, sl_error *err)
{
    image_list *list = context;
    if (list->count && entry->labelled != list->labelled)
        return sl_fail(err, SL_INVALID, "has %s label, unlike the first; give each image a space and a label",
                       entry->labelled ? "a" : "no");
    list->labelled = entry->labelled;
    SL_TRY(SL_RESERVE(list->images, list->capacity, list->count + 1, err));
    const char *name = sl_arena_strndup(&list->names, entry->image, strlen(entry->image));
    list->images[list->count++] = (listed_image){name, entry->line, entry->label};
    return name ? SL_OK : sl_fail_memory(err);
}

/* A file that was found by its base name alone gives no prefix for the others. */
static sl_status try_prefix(image_list *list, const char *requested_path, const char *referrer_path,
                            sl_error *err)
{
    const char *name = list->images->name;
    SL_TRY(sl_resolve_path(requested_path, SL_FILE, referrer_path, &list->prefix, err));
    if (!sl_ends_with_ignore_case(list->prefix.text, name))
        return SL_NOT_FOUND;
    list->prefix.text[strlen(list->prefix.text) - strlen(name)] = 0;
    return SL_OK;
}

/* Caffe concatenates the root and the name; a root without its trailing slash is also accepted. */
static sl_status find_prefix(image_list *list, const char *root, const char *net_path, sl_error *err)
{
    sl_path joined, requested_path;
    list->has_root = *root;
    SL_TRY(sl_path_format(&requested_path, err, "%s%s", root, list->images->name));
    SL_TRY(sl_path_format(&joined, err, "%s/%s", root, list->images->name));
    const char *const referrers[] = {list->path, net_path};
    for (size_t i = 0; i < SL_COUNT(referrers); i++) {
        sl_status status = try_prefix(list, requested_path.text, referrers[i], err);
        if (status == SL_NOT_FOUND && *root)
            status = try_prefix(list, joined.text, referrers[i], err);
        if (status != SL_NOT_FOUND)
            return status;
    }
    return sl_fail(err, SL_INVALID,
                   "%s: line %" PRIu64 ": cannot find '%s' from the working directory, the list or the net; "
                   "set root_folder to where the images are",
                   list->path, list->images->line, requested_path.text);
}

static sl_status read_file(const image_list *list, const listed_image *image, sl_buffer *file, sl_error *err)
{
    bool is_absolute = !list->has_root && sl_path_is_absolute(image->name);
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%s%s", is_absolute ? "" : list->prefix.text, image->name));
    SL_TRY(sl_read_file(path.text, MAX_FILE_BYTES, file, err));
    return file->size ? SL_OK
                      : sl_fail(err, SL_INVALID, "%s: is empty; restore it, or remove the line", path.text);
}

static sl_status read_image(void *context, uint64_t record, sl_buffer *value, sl_error *err)
{
    const image_list *list = context;
    const listed_image *image = &list->images[record];
    sl_buffer file = {0};
    sl_status status = read_file(list, image, &file, err);
    sl_datum datum = {.label = image->label, .encoded = true, .data = sl_buffer_get_bytes(&file)};
    if (status == SL_OK)
        status = sl_datum_pack(&datum, value, err);
    sl_buffer_free(&file);
    return status == SL_OK ? SL_OK
                           : sl_fail_with_prefix(err, status, "%s: line %" PRIu64, list->path, image->line);
}

static sl_record_info get_image_info(void *context, uint64_t record)
{
    const listed_image *image = &((const image_list *)context)->images[record];
    sl_bytes name = {(const uint8_t *)image->name, strlen(image->name)};
    return (sl_record_info){.key = name, .source = name, .label = image->label};
}

static void close_list(void *context)
{
    image_list *list = context;
    free(list->images);
    sl_arena_free(&list->names);
    free(list);
}

static sl_status read_list(image_list *list, const char *path, const char *root, const char *net_path,
                           sl_error *err)
{
    list->path = sl_arena_strndup(&list->names, path, strlen(path));
    if (!list->path)
        return sl_fail_memory(err);
    SL_TRY(sl_list_visit(path, add_image, list, err));
    if (!list->count)
        return sl_fail(err, SL_INVALID, "%s: lists no images; write an image and its label on each line",
                       path);
    SL_TRY(find_prefix(list, root, net_path, err));
    if (!list->labelled)
        sl_log("%s has no labels, so as in Caffe every image gets label 0", path);
    return SL_OK;
}

sl_status sl_image_list_open(const char *path, const char *root, const char *net_path, sl_store **store,
                             sl_error *err)
{
    image_list *list = calloc(1, sizeof *list);
    if (!list)
        return sl_fail_memory(err);
    sl_status status = read_list(list, path, root ? root : "", net_path, err);
    if (status != SL_OK) {
        close_list(list);
        return status;
    }
    sl_record_provider provider = {read_image, get_image_info, close_list, list, list->count};
    return sl_store_open_provider(path, provider, store, err);
}
