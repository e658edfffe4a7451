/* A bounds-checked reader for the B-tree file format of 64-bit LMDB 0.9. liblmdb maps its file and trusts it,
 * so it crashes on a corrupt one. */
#ifndef SL_STORE_LMDB_TREE_H
#define SL_STORE_LMDB_TREE_H

#include "common/base/buffer.h"
#include "common/platform/file.h"

enum { SL_LMDB_PAGE_HEADER = 16, SL_LMDB_META_PAGES = 2 };

typedef struct sl_lmdb_tree {
    sl_file *file;    /* Borrowed. */
    const char *path; /* Borrowed. */
    uint64_t file_size, used_pages, root, records;
    uint32_t page_size, depth;
} sl_lmdb_tree;

typedef struct sl_lmdb_entry {
    uint64_t leaf; /* The page that holds the key. */
    uint32_t slot; /* The index among that page's keys. */
    sl_bytes key;
    uint64_t value_offset; /* In the file. */
    sl_bytes value;        /* `value.data` is NULL if the value is on overflow pages. */
} sl_lmdb_entry;

sl_status sl_lmdb_tree_open(sl_file *file, const char *path, sl_lmdb_tree *tree, sl_error *err);

/* Visits every record in key order, and fails unless the whole tree is valid. Entries are valid only during
 * the call. */
typedef sl_status sl_lmdb_visitor(void *context, const sl_lmdb_entry *entry, sl_error *err);
sl_status sl_lmdb_tree_walk(const sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context, sl_error *err);

/* For a corrupt file. Visits the entries that are still reachable, and passes NULL for each unreadable range,
 * with the reason in *err. */
sl_status sl_lmdb_tree_walk_reachable(const sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context,
                                      sl_error *err);
/* Visits the entries of every page that looks like a leaf, including stale ones. Needs only the file and its
 * size, so opening may have failed. */
sl_status sl_lmdb_tree_scan_leaves(sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context, sl_error *err);

/* Reads the entry at `leaf` and `slot`. It points into *page. */
sl_status sl_lmdb_tree_read_entry(const sl_lmdb_tree *tree, uint64_t leaf, uint32_t slot, sl_buffer *page,
                                  sl_lmdb_entry *entry, sl_error *err);

/* Sets both the file's length and its recorded map size to the pages in use. Windows extends a file to its
 * map size whenever it is opened for writing, and liblmdb never lowers the map size. */
sl_status sl_lmdb_tree_trim(sl_lmdb_tree *tree, sl_error *err);

#endif
