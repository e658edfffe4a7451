#include "common/store/commit.h"

#include <string.h>

#include "common/base/files.h"
#include "common/store/manifest.h"
#include "common/store/store_files.h"

#define READY_DIRECTORY "ready"
#define MERGING_DIRECTORY "entering"
#define BACKUP_DIRECTORY "old"
/* NUL-terminated paths relative to the output. One that ends in a slash is a directory to remove if empty. */
#define REPLACED_LIST_FILE "replaced"
enum { MAX_LIST_BYTES = 256 << 20 };

static sl_status move_entry(const char *from_directory, const char *from_name, const char *to_directory,
                            const char *to_name, sl_error *err)
{
    sl_path from, to;
    SL_TRY(sl_path_join(&from, from_directory, from_name, err));
    SL_TRY(sl_path_join(&to, to_directory, to_name, err));
    return sl_rename(from.text, to.text, err);
}

typedef struct list_builder {
    const sl_staging *staging;
    sl_buffer *list;
    const char *prefix; /* Of the directory being listed: empty, or ending in a slash. */
    bool (*filter)(const char *name);
} list_builder;

static sl_status list_path(const list_builder *builder, const char *name, sl_error *err)
{
    SL_TRY(sl_buffer_printf(builder->list, err, "%s%s", builder->prefix, name));
    return sl_buffer_append(builder->list, "", 1, err);
}

static sl_status list_entry(void *context, sl_directory_entry entry, sl_error *err)
{
    const list_builder *builder = context;
    if (!builder->filter(entry.name) || strcmp(entry.name, SL_MANIFEST_FILE) == 0)
        return SL_OK;
    sl_path path, prefix;
    SL_TRY(sl_path_format(&path, err, "%s/%s%s", builder->staging->output.text, builder->prefix, entry.name));
    if (entry.kind != SL_DIRECTORY || sl_is_link(path.text))
        return list_path(builder, entry.name, err);
    SL_TRY(sl_path_format(&prefix, err, "%s%s/", builder->prefix, entry.name));
    list_builder shard = {builder->staging, builder->list, prefix.text, sl_is_database_file};
    SL_TRY(sl_directory_visit(path.text, list_entry, &shard, err));
    return list_path(&shard, "", err);
}

/* An append replaces only the hard links to the first shard, through which Caffe would now see just part of
 * the store. */
static sl_status list_store(const list_builder *root, const char *prefix, sl_error *err)
{
    const sl_staging *staging = root->staging;
    sl_path old_store, new_store;
    SL_TRY(sl_path_format(&old_store, err, "%s/%s", staging->output.text, prefix));
    SL_TRY(sl_path_format(&new_store, err, "%s/%s", staging->content.text, prefix));
    sl_path_trim_slashes(&old_store);
    bool overwrite = staging->mode == SL_STAGE_OVERWRITE;
    bool replaced = sl_directory_contains(new_store.text, SL_MANIFEST_FILE) ||
                    (overwrite && (!*prefix || sl_is_split(old_store.text)));
    if (!replaced || !sl_is_store(old_store.text))
        return SL_OK;
    list_builder store = {staging, root->list, prefix, overwrite ? sl_is_store_file : sl_is_database_file};
    if (overwrite)
        SL_TRY(list_path(&store, SL_MANIFEST_FILE, err));
    SL_TRY(sl_directory_visit(old_store.text, list_entry, &store, err));
    return *prefix && !sl_is_link(old_store.text) ? list_path(&store, "", err) : SL_OK;
}

static sl_status list_child(void *context, sl_directory_entry entry, sl_error *err)
{
    sl_path prefix;
    SL_TRY(sl_path_format(&prefix, err, "%s/", entry.name));
    return entry.kind == SL_DIRECTORY ? list_store(context, prefix.text, err) : SL_OK;
}

static sl_status write_replaced_list(const sl_staging *staging, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, staging->work.text, REPLACED_LIST_FILE, err));
    sl_buffer list = {0};
    list_builder root = {.staging = staging, .list = &list};
    sl_status status = SL_OK;
    if (staging->mode != SL_STAGE_NEW)
        status = list_store(&root, "", err);
    if (staging->mode != SL_STAGE_NEW && status == SL_OK)
        status = sl_directory_visit(staging->output.text, list_child, &root, err);
    if (status == SL_OK)
        status = sl_write_file(path.text, sl_buffer_get_bytes(&list), err);
    sl_buffer_free(&list);
    return status;
}

typedef sl_status path_action(const char *output_path, const char *backup_path, bool directory,
                              sl_error *err);

static sl_status move_to_backup(const char *output_path, const char *backup_path, bool directory,
                                sl_error *err)
{
    bool present = sl_file_get_kind(output_path) != SL_ABSENT || sl_is_link(output_path);
    return present && !directory ? sl_rename(output_path, backup_path, err) : SL_OK;
}

static sl_status restore_from_backup(const char *output_path, const char *backup_path, bool directory,
                                     sl_error *err)
{
    return move_to_backup(backup_path, output_path, directory, err);
}

static sl_status remove_if_empty(const char *output_path, const char *, bool directory, sl_error *err)
{
    if (directory)
        (void)sl_remove(output_path, err); /* Fails if the directory is not empty. */
    return SL_OK;
}

static sl_status apply_to_list(const sl_staging *staging, const sl_buffer *list, path_action *action,
                               sl_error *err)
{
    for (size_t offset = 0; offset < list->size; offset += strlen((const char *)list->data + offset) + 1) {
        const char *name = (const char *)list->data + offset;
        sl_path output_path, backup_path;
        SL_TRY(sl_path_join(&output_path, staging->output.text, name, err));
        sl_path_trim_slashes(&output_path);
        SL_TRY(sl_path_format(&backup_path, err, "%s/" BACKUP_DIRECTORY "/%zu", staging->work.text, offset));
        SL_TRY(action(output_path.text, backup_path.text, sl_ends_with_ignore_case(name, "/"), err));
    }
    return SL_OK;
}

/* Rolls back to the old store if a file cannot be moved, as when it is open on Windows. */
static sl_status back_up_replaced_files(const sl_staging *staging, sl_buffer *list, sl_error *err)
{
    const char *work = staging->work.text;
    sl_path path;
    SL_TRY(sl_path_join(&path, work, REPLACED_LIST_FILE, err));
    SL_TRY(sl_read_file(path.text, MAX_LIST_BYTES, list, err));
    SL_TRY(sl_path_join(&path, work, BACKUP_DIRECTORY, err));
    SL_TRY(sl_make_directories(path.text, err));
    sl_status status = apply_to_list(staging, list, move_to_backup, err);
    if (status != SL_OK) {
        sl_error ignored;
        if (apply_to_list(staging, list, restore_from_backup, &ignored) == SL_OK)
            (void)move_entry(work, READY_DIRECTORY, work, sl_path_get_basename(staging->content.text),
                             &ignored);
        return status;
    }
    SL_TRY(apply_to_list(staging, list, remove_if_empty, err));
    SL_TRY(sl_directory_sync(path.text, err));
    SL_TRY(move_entry(work, READY_DIRECTORY, work, MERGING_DIRECTORY, err));
    return sl_directory_sync(work, err);
}

static sl_status merge_directory(const char *from, const char *to, sl_error *err)
{
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(from, &listing, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        const char *name = listing.entries[i].name;
        const char *source = sl_arena_printf(&listing.names, "%s/%s", from, name);
        const char *target = sl_arena_printf(&listing.names, "%s/%s", to, name);
        if (!source || !target)
            status = sl_fail_memory(err);
        else if (listing.entries[i].kind == SL_DIRECTORY && sl_file_get_kind(target) == SL_DIRECTORY)
            status = merge_directory(source, target, err);
        else if (strcmp(name, SL_MANIFEST_FILE) != 0)
            status = sl_rename(source, target, err);
    }
    sl_directory_listing_free(&listing);
    SL_TRY(status);
    SL_TRY(sl_directory_sync(to, err));
    if (sl_directory_contains(from, SL_MANIFEST_FILE)) {
        SL_TRY(move_entry(from, SL_MANIFEST_FILE, to, SL_MANIFEST_FILE, err));
        SL_TRY(sl_directory_sync(to, err));
    }
    return sl_remove(from, err);
}

bool sl_commit_is_pending(const char *work_directory)
{
    return sl_directory_contains(work_directory, READY_DIRECTORY) ||
           sl_directory_contains(work_directory, MERGING_DIRECTORY);
}

sl_status sl_commit_complete(const sl_staging *staging, sl_error *err)
{
    const char *work = staging->work.text;
    sl_path merging_path;
    SL_TRY(sl_path_join(&merging_path, work, MERGING_DIRECTORY, err));
    sl_buffer list = {0};
    sl_status status =
        sl_directory_contains(work, READY_DIRECTORY) ? back_up_replaced_files(staging, &list, err) : SL_OK;
    sl_buffer_free(&list);
    if (status == SL_OK && sl_directory_contains(work, MERGING_DIRECTORY))
        status = merge_directory(merging_path.text, staging->output.text, err);
    if (status != SL_OK && sl_commit_is_pending(work))
        sl_error_add_prefix(err, "%s: is partly committed; run the command again to complete it",
                            staging->output.text);
    return status;
}

sl_status sl_commit_staged(const sl_staging *staging, sl_error *err)
{
    const char *work = staging->work.text, *content = staging->content.text;
    SL_TRY(sl_directory_sync(content, err));
    sl_path path;
    SL_TRY(sl_path_get_parent(&path, work, err));
    if (sl_file_get_kind(staging->output.text) == SL_ABSENT) {
        SL_TRY(sl_rename(content, staging->output.text, err));
        return sl_directory_sync(path.text, err);
    }
    SL_TRY(write_replaced_list(staging, err));
    SL_TRY(move_entry(work, sl_path_get_basename(content), work, READY_DIRECTORY, err));
    SL_TRY(sl_directory_sync(work, err));
    return sl_commit_complete(staging, err);
}
