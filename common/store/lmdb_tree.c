#include "common/store/lmdb_tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/store/comparators.h"

#define MAGIC UINT32_C(0xBEEFC0DE)
enum { DATA_VERSION = 1, MIN_PAGE_SIZE = 512, MAX_PAGE_SIZE = 65536, MAX_DEPTH = 32 };
enum { BRANCH_PAGE = 1, LEAF_PAGE = 2, PAGE_KIND_MASK = 0x6f };
enum { OVERFLOW_VALUE = 1 };

typedef struct page_header {
    uint64_t number;
    uint16_t padding, flags;
    uint16_t free_start, free_end; /* The offsets of nodes come before the gap, and the nodes after it. */
} page_header;

typedef struct database_header {
    uint32_t page_size;
    uint16_t flags, depth;
    uint64_t branch_pages, leaf_pages, overflow_pages, records, root;
} database_header;

typedef struct meta_page {
    page_header header;
    uint32_t magic, version;
    uint64_t address, map_size;
    database_header free_list, main;
    uint64_t last_page, transaction;
} meta_page;

typedef struct node_header {
    uint32_t size; /* Of the value. In a branch, this and `flags` are the number of a page. */
    uint16_t flags, key_size;
} node_header;

static_assert(sizeof(page_header) == SL_LMDB_PAGE_HEADER && sizeof(meta_page) == 152, "LMDB's layout");

static sl_status fail_corrupt_page(const sl_lmdb_tree *tree, uint64_t page, const char *reason, sl_error *err)
{
    return sl_fail(err, SL_CORRUPT,
                   "%s: is corrupt: page %" PRIu64 " %s; copy it again, or run 'dbtool repair'", tree->path,
                   page, reason);
}

static sl_status read_meta(const sl_lmdb_tree *tree, uint64_t offset, meta_page *meta, sl_error *err)
{
    SL_TRY(sl_file_read_at(tree->file, offset, meta, sizeof *meta, err));
    if (meta->magic != MAGIC || meta->version != DATA_VERSION)
        return sl_fail(
            err, SL_CORRUPT,
            "%s: is corrupt, or was not written by 64-bit LMDB 0.9; copy it again, or move it over "
            "with mdb_dump and mdb_load",
            tree->path);
    uint32_t size = meta->free_list.page_size;
    if (size < MIN_PAGE_SIZE || size > MAX_PAGE_SIZE || (size & (size - 1)))
        return fail_corrupt_page(tree, offset != 0, "gives an impossible page size", err);
    return SL_OK;
}

sl_status sl_lmdb_tree_open(sl_file *file, const char *path, sl_lmdb_tree *tree, sl_error *err)
{
    *tree = (sl_lmdb_tree){.file = file, .path = path};
    SL_TRY(sl_file_get_size(file, &tree->file_size, err));
    meta_page metas[SL_LMDB_META_PAGES];
    SL_TRY(read_meta(tree, 0, &metas[0], err));
    tree->page_size = metas[0].free_list.page_size;
    SL_TRY(read_meta(tree, tree->page_size, &metas[1], err));

    int latest = metas[1].transaction > metas[0].transaction;
    /* Otherwise one flipped bit could make an earlier transaction, with fewer records, appear to be the
     * latest. */
    if (metas[latest].transaction - metas[!latest].transaction > 1 ||
        metas[latest].last_page < metas[!latest].last_page)
        return fail_corrupt_page(tree, latest, "disagrees with the other header page", err);
    const database_header *database = &metas[latest].main;
    if (database->flags)
        return sl_fail(err, SL_UNSUPPORTED,
                       "%s: has repeated or specially ordered keys, so it is not Caffe's", path);
    if (database->depth > MAX_DEPTH || !database->depth != !database->records)
        return fail_corrupt_page(tree, latest, "gives an impossible depth", err);
    tree->used_pages = metas[latest].last_page + 1;
    tree->root = database->root;
    tree->records = database->records;
    tree->depth = database->depth;
    return SL_OK;
}

static sl_status read_page(const sl_lmdb_tree *tree, uint64_t page_number, int kind, sl_buffer *page,
                           uint32_t *node_count, sl_error *err)
{
    if (page_number >= tree->file_size / tree->page_size)
        return fail_corrupt_page(tree, page_number, "lies past the end of the file, which may be truncated",
                                 err);
    SL_TRY(sl_read_file_range(tree->file, page_number * tree->page_size, tree->page_size, page, err));
    page_header header;
    memcpy(&header, page->data, sizeof header);
    if (header.number != page_number || (header.flags & PAGE_KIND_MASK) != kind ||
        header.free_start < sizeof header + sizeof(uint16_t) || header.free_start > tree->page_size)
        return fail_corrupt_page(tree, page_number, "has a bad header", err);
    *node_count = (header.free_start - sizeof header) / sizeof(uint16_t);
    return SL_OK;
}

/* Sets *key_end to the offset in the page where the node's key ends. */
static bool read_node(const sl_buffer *page, uint32_t slot, node_header *node, size_t *key_end)
{
    uint16_t offset;
    memcpy(&offset, page->data + sizeof(page_header) + slot * sizeof offset, sizeof offset);
    if (offset + sizeof *node > page->size)
        return false;
    memcpy(node, page->data + offset, sizeof *node);
    *key_end = offset + sizeof *node + node->key_size;
    return *key_end <= page->size;
}

/* Slots that share one long key could expand a page to gigabytes of keys. The margin allows for a few corrupt
 * sizes, which lose only their own records. */
static sl_status check_key_bytes(const sl_lmdb_tree *tree, const sl_buffer *page, uint64_t page_number,
                                 uint32_t node_count, sl_error *err)
{
    enum { MARGIN = 4 };
    uint64_t total = 0;
    node_header node;
    size_t key_end;
    for (uint32_t slot = 0; slot < node_count; slot++)
        total += read_node(page, slot, &node, &key_end) ? node.key_size : 0;
    return total <= MARGIN * page->size ? SL_OK
                                        : fail_corrupt_page(tree, page_number, "has keys that overlap", err);
}

static sl_status read_entry(const sl_lmdb_tree *tree, const sl_buffer *page, uint64_t leaf, uint32_t slot,
                            sl_lmdb_entry *entry, sl_error *err)
{
    node_header node;
    size_t key_end;
    uint64_t first_page;
    if (!read_node(page, slot, &node, &key_end))
        return fail_corrupt_page(tree, leaf, "has a key that overruns it", err);
    if (node.flags & ~OVERFLOW_VALUE)
        return fail_corrupt_page(tree, leaf, "holds a named database, which Caffe never writes", err);
    if ((node.flags ? sizeof first_page : node.size) > page->size - key_end)
        return fail_corrupt_page(tree, leaf, "has a value that overruns it", err);
    *entry = (sl_lmdb_entry){.leaf = leaf,
                             .slot = slot,
                             .key = {page->data + key_end - node.key_size, node.key_size},
                             .value_offset = leaf * tree->page_size + key_end,
                             .value = {page->data + key_end, node.size}};
    if (!node.flags)
        return SL_OK;
    memcpy(&first_page, page->data + key_end, sizeof first_page);
    entry->value.data = nullptr;
    entry->value_offset = first_page * tree->page_size + sizeof(page_header);
    if (first_page >= tree->file_size / tree->page_size || entry->value_offset + node.size > tree->file_size)
        return fail_corrupt_page(tree, leaf, "has a value past the end of the file, which may be truncated",
                                 err);
    return SL_OK;
}

sl_status sl_lmdb_tree_read_entry(const sl_lmdb_tree *tree, uint64_t leaf, uint32_t slot, sl_buffer *page,
                                  sl_lmdb_entry *entry, sl_error *err)
{
    uint32_t node_count;
    SL_TRY(read_page(tree, leaf, LEAF_PAGE, page, &node_count, err));
    if (slot >= node_count)
        return fail_corrupt_page(tree, leaf, "has changed since the database was opened", err);
    return read_entry(tree, page, leaf, slot, entry, err);
}

typedef struct tree_walk {
    const sl_lmdb_tree *tree;
    sl_lmdb_visitor *visit;
    void *context;
    uint64_t records;
    sl_buffer last_key, pages[MAX_DEPTH];
    uint8_t *visited; /* A visited bit per page, in a walk that continues past corruption. */
} tree_walk;

static sl_status skip_corruption(const tree_walk *walk, sl_status status, sl_error *err)
{
    return walk->visited && status != SL_NO_MEMORY ? walk->visit(walk->context, nullptr, err) : status;
}

static sl_status mark_visited(const tree_walk *walk, uint64_t page, sl_error *err)
{
    if (walk->visited[page / 8] >> page % 8 & 1)
        return fail_corrupt_page(walk->tree, page, "is reached twice", err);
    walk->visited[page / 8] |= 1 << page % 8;
    return SL_OK;
}

static sl_status walk_entry(tree_walk *walk, const sl_buffer *page, uint64_t leaf, uint32_t slot,
                            sl_error *err)
{
    sl_lmdb_entry entry;
    sl_status status = read_entry(walk->tree, page, leaf, slot, &entry, err);
    if (status != SL_OK)
        return skip_corruption(walk, status, err);
    /* Requiring key order also ends a walk that corruption has led into a cycle. */
    if (walk->records++ && sl_bytes_compare(sl_buffer_get_bytes(&walk->last_key), entry.key) >= 0)
        SL_TRY(skip_corruption(walk, fail_corrupt_page(walk->tree, leaf, "has keys out of order", err), err));
    walk->last_key.size = 0;
    SL_TRY(sl_buffer_append(&walk->last_key, entry.key.data, entry.key.size, err));
    return walk->visit(walk->context, &entry, err);
}

static sl_status walk_page(tree_walk *walk, uint64_t page_number, uint32_t height, sl_error *err)
{
    sl_buffer *page = &walk->pages[height];
    uint32_t node_count;
    sl_status status =
        read_page(walk->tree, page_number, height ? BRANCH_PAGE : LEAF_PAGE, page, &node_count, err);
    if (status == SL_OK && walk->visited)
        status = check_key_bytes(walk->tree, page, page_number, node_count, err);
    if (status == SL_OK && walk->visited)
        status = mark_visited(walk, page_number, err);
    if (status != SL_OK)
        return skip_corruption(walk, status, err);
    for (uint32_t slot = 0; slot < node_count; slot++) {
        node_header node;
        size_t key_end;
        if (!height)
            SL_TRY(walk_entry(walk, page, page_number, slot, err));
        else if (read_node(page, slot, &node, &key_end))
            SL_TRY(walk_page(walk, (uint64_t)node.flags << 32 | node.size, height - 1, err));
        else
            SL_TRY(skip_corruption(
                walk, fail_corrupt_page(walk->tree, page_number, "has a key that overruns it", err), err));
    }
    return SL_OK;
}

/* Frees the walk's buffers. */
static sl_status walk_from_root(tree_walk *walk, sl_error *err)
{
    const sl_lmdb_tree *tree = walk->tree;
    sl_status status = tree->depth ? walk_page(walk, tree->root, tree->depth - 1, err) : SL_OK;
    sl_buffer_free(&walk->last_key);
    for (size_t i = 0; i < MAX_DEPTH; i++)
        sl_buffer_free(&walk->pages[i]);
    free(walk->visited);
    return status;
}

sl_status sl_lmdb_tree_walk(const sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context, sl_error *err)
{
    tree_walk walk = {.tree = tree, .visit = visit, .context = context};
    SL_TRY(walk_from_root(&walk, err));
    if (walk.records != tree->records)
        return fail_corrupt_page(tree, tree->root,
                                 "leads to a different number of records than the header gives", err);
    return SL_OK;
}

sl_status sl_lmdb_tree_walk_reachable(const sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context,
                                      sl_error *err)
{
    tree_walk walk = {.tree = tree, .visit = visit, .context = context};
    walk.visited = calloc(tree->file_size / tree->page_size / 8 + 1, 1);
    return walk.visited ? walk_from_root(&walk, err) : sl_fail_memory(err);
}

/* Every page except the continuation pages of an overflow value starts with its own page number. */
static uint32_t guess_page_size(const sl_lmdb_tree *tree)
{
    enum { DEFAULT_PAGE_SIZE = 4096, SAMPLE_PAGES = 64 };
    uint32_t best_size = DEFAULT_PAGE_SIZE, max_matches = 0;
    for (uint32_t size = MIN_PAGE_SIZE; size <= MAX_PAGE_SIZE; size *= 2) {
        uint32_t matches = 0;
        for (uint64_t page = 1, page_number; page < SAMPLE_PAGES; page++) {
            sl_error ignored;
            matches += sl_file_read_at(tree->file, page * size, &page_number, sizeof page_number, &ignored) ==
                           SL_OK &&
                       page_number == page;
        }
        best_size = matches > max_matches ? size : best_size;
        max_matches = SL_MAX(max_matches, matches);
    }
    return best_size;
}

sl_status sl_lmdb_tree_scan_leaves(sl_lmdb_tree *tree, sl_lmdb_visitor *visit, void *context, sl_error *err)
{
    tree->page_size = guess_page_size(tree);
    sl_buffer page = {0};
    sl_status status = sl_buffer_resize(&page, tree->page_size, err);
    for (uint64_t leaf = SL_LMDB_META_PAGES; leaf < tree->file_size / tree->page_size && status == SL_OK;
         leaf++) {
        uint32_t node_count;
        sl_lmdb_entry entry;
        if (read_page(tree, leaf, LEAF_PAGE, &page, &node_count, err) != SL_OK ||
            check_key_bytes(tree, &page, leaf, node_count, err) != SL_OK)
            continue;
        for (uint32_t slot = 0; slot < node_count && status == SL_OK; slot++)
            if (read_entry(tree, &page, leaf, slot, &entry, err) == SL_OK)
                status = visit(context, &entry, err);
    }
    sl_buffer_free(&page);
    return status;
}

sl_status sl_lmdb_tree_trim(sl_lmdb_tree *tree, sl_error *err)
{
    tree->file_size = tree->used_pages * tree->page_size;
    for (uint64_t meta = 0; meta < SL_LMDB_META_PAGES; meta++) {
        SL_TRY(sl_file_seek(tree->file, meta * tree->page_size + offsetof(meta_page, map_size), err));
        SL_TRY(sl_file_write(tree->file, &tree->file_size, sizeof tree->file_size, err));
    }
    return sl_file_truncate(tree->file, tree->file_size, err);
}
