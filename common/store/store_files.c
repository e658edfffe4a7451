#include "common/store/store_files.h"

#include <string.h>

#include "common/base/files.h"
#include "common/store/index.h"

bool sl_directory_contains(const char *directory, const char *name)
{
    sl_path path;
    sl_error ignored;
    return sl_path_join(&path, directory, name, &ignored) == SL_OK &&
           sl_file_get_kind(path.text) != SL_ABSENT;
}

bool sl_is_store(const char *directory)
{
    sl_error ignored;
    sl_path shard;
    sl_shard_entry entry;
    if (sl_shard_get_path(&shard, directory, 0, &ignored) == SL_OK &&
        sl_index_read_shard_entry(shard.text, &entry, &ignored) == SL_OK)
        return true;
    sl_manifest manifest;
    bool is_valid = sl_manifest_read(directory, &manifest, &ignored) == SL_OK;
    sl_manifest_free(&manifest);
    return is_valid;
}

bool sl_is_split(const char *directory)
{
    sl_error ignored;
    sl_manifest manifest;
    bool split = sl_manifest_read(directory, &manifest, &ignored) == SL_OK && manifest.split &&
                 strcmp(manifest.split, sl_path_get_basename(directory)) == 0;
    sl_manifest_free(&manifest);
    return split;
}

/* In a pattern, '#' stands for a digit. */
static bool matches_any_pattern(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *cursor = name, *pattern = patterns[i];
        while (*pattern && (*pattern == '#' ? *cursor >= '0' && *cursor <= '9' : *cursor == *pattern))
            cursor++, pattern++;
        if (!*cursor && !*pattern)
            return true;
    }
    return false;
}

bool sl_is_database_file(const char *name)
{
    static const char *const patterns[] = {"data.mdb", "lock.mdb",        "CURRENT",    "LOCK",      "LOG",
                                           "LOG.old",  "MANIFEST-######", "######.sst", "######.log"};
    return matches_any_pattern(name, patterns, SL_COUNT(patterns));
}

bool sl_is_store_file(const char *name)
{
    static const char *const patterns[] = {SL_MANIFEST_FILE, "shard-#####",   "shard-#####.idx",
                                           SL_NOTES_FILE,    SL_REJECTS_FILE, "labelmap.prototxt"};
    return matches_any_pattern(name, patterns, SL_COUNT(patterns)) || sl_is_database_file(name);
}

static sl_status link_entry(void *context, sl_directory_entry entry, sl_error *err)
{
    sl_path existing, name;
    SL_TRY(sl_shard_get_path(&existing, context, 0, err));
    SL_TRY(sl_path_join(&existing, existing.text, entry.name, err));
    SL_TRY(sl_path_join(&name, context, entry.name, err));
    SL_TRY(sl_remove(name.text, err));
    return sl_create_hard_link(existing.text, name.text, err);
}

sl_status sl_store_link_first_shard(const char *store, sl_error *err)
{
    sl_path shard;
    SL_TRY(sl_shard_get_path(&shard, store, 0, err));
    SL_TRY(sl_directory_visit(shard.text, link_entry, (void *)store, err));
    return sl_directory_sync(store, err);
}
