#include "dbtool/import/journal.h"

#include <string.h>

#include "common/base/files.h"

/* Far larger than a line with a path and a message. */
enum { CHUNK_BYTES = 1 << 20 };

typedef sl_status line_visitor(void *context, sl_bytes line, sl_error *err);

/* Visits the complete lines from `offset` on, with their newlines, until a visit fails or returns SL_END. */
static sl_status visit_lines(const char *path, uint64_t offset, line_visitor *visit, void *context,
                             sl_error *err)
{
    if (sl_file_get_kind(path) == SL_ABSENT)
        return SL_OK;
    sl_file *file;
    SL_TRY(sl_file_open(path, &file, err));
    sl_buffer chunk = {0};
    uint64_t size;
    sl_status status = sl_file_get_size(file, &size, err);
    for (size_t consumed = 1; status == SL_OK && consumed && offset < size; offset += consumed) {
        status = sl_read_file_range(file, offset, SL_MIN(size - offset, CHUNK_BYTES), &chunk, err);
        consumed = 0;
        for (const uint8_t *end;
             status == SL_OK && (end = memchr(chunk.data + consumed, '\n', chunk.size - consumed));) {
            sl_bytes line = {chunk.data + consumed, (size_t)(end + 1 - chunk.data) - consumed};
            status = visit(context, line, err);
            consumed += line.size;
        }
    }
    sl_buffer_free(&chunk);
    sl_file_close(file);
    return status == SL_END ? SL_OK : status;
}

static json_t *parse_line(sl_bytes line)
{
    return json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, nullptr);
}

static sl_status flush_journal(import_journal *journal, sl_error *err)
{
    size_t size = journal->pending.size;
    if (!size)
        return SL_OK;
    if (!journal->file)
        SL_TRY(sl_file_create(journal->path.text, &journal->file, err));
    journal->pending.size = 0;
    return sl_file_write(journal->file, journal->pending.data, size, err);
}

static sl_status add_bytes(void *context, sl_bytes bytes, sl_error *err)
{
    import_journal *journal = context;
    SL_TRY(sl_buffer_append(&journal->pending, bytes.data, bytes.size, err));
    return journal->pending.size < CHUNK_BYTES ? SL_OK : flush_journal(journal, err);
}

static sl_status visit_file(const char *base, const char *name, line_visitor *visit, void *context,
                            sl_error *err)
{
    sl_path path;
    if (!base)
        return SL_OK;
    SL_TRY(sl_path_join(&path, base, name, err));
    return visit_lines(path.text, 0, visit, context, err);
}

sl_status journal_start(import_journal *journal, const char *store, const char *base, const char *name,
                        sl_error *err)
{
    SL_TRY(sl_path_join(&journal->path, store, name, err));
    SL_TRY(sl_remove(journal->path.text, err));
    return visit_file(base, name, add_bytes, journal, err);
}

typedef struct retained_prefix {
    uint64_t next_record, bytes, entry_count;
} retained_prefix;

static sl_status retain_line(void *context, sl_bytes line, sl_error *)
{
    ((retained_prefix *)context)->bytes += line.size;
    return SL_OK;
}

static sl_status retain_if_earlier(void *context, sl_bytes line, sl_error *err)
{
    retained_prefix *retained = context;
    json_t *entry = parse_line(line), *record = json_object_get(entry, "record");
    bool earlier = record && (uint64_t)json_integer_value(record) < retained->next_record;
    json_decref(entry);
    retained->entry_count += earlier;
    return earlier ? retain_line(retained, line, err) : SL_END;
}

sl_status journal_resume(import_journal *journal, const char *store, const char *base, const char *name,
                         uint64_t next_record, sl_error *err)
{
    const char *path = journal->path.text;
    SL_TRY(sl_path_join(&journal->path, store, name, err));
    retained_prefix retained = {.next_record = next_record};
    SL_TRY(visit_file(base, name, retain_line, &retained, err));
    SL_TRY(visit_lines(path, retained.bytes, retain_if_earlier, &retained, err));
    journal->resumed_count = retained.entry_count;
    if (!retained.bytes)
        return sl_remove(path, err);
    SL_TRY(sl_file_open_read_write(path, &journal->file, err));
    SL_TRY(sl_file_truncate(journal->file, retained.bytes, err));
    return sl_file_seek(journal->file, retained.bytes, err);
}

sl_status journal_add(import_journal *journal, json_t *entry, sl_error *err)
{
    size_t size = json_dumpb(entry, nullptr, 0, 0), start = journal->pending.size;
    sl_status status = size ? sl_buffer_resize(&journal->pending, start + size, err) : sl_fail_memory(err);
    if (status == SL_OK && json_dumpb(entry, (char *)journal->pending.data + start, size, 0) != size)
        status = sl_fail_memory(err);
    json_decref(entry);
    return status == SL_OK ? add_bytes(journal, (sl_bytes){(const uint8_t *)"\n", 1}, err) : status;
}

sl_status journal_sync(import_journal *journal, sl_error *err)
{
    SL_TRY(flush_journal(journal, err));
    return journal->file ? sl_file_sync(journal->file, err) : SL_OK;
}

void journal_close(import_journal *journal)
{
    sl_file_close(journal->file);
    sl_buffer_free(&journal->pending);
}

typedef struct entry_visitor {
    journal_visitor *visit;
    void *context;
} entry_visitor;

static sl_status visit_entry(void *context, sl_bytes line, sl_error *err)
{
    const entry_visitor *visitor = context;
    json_t *entry = parse_line(line);
    sl_status status = entry ? visitor->visit(visitor->context, entry, err) : SL_OK;
    json_decref(entry);
    return status;
}

sl_status journal_visit(const char *store, const char *name, journal_visitor *visit, void *context,
                        sl_error *err)
{
    return visit_file(store, name, visit_entry, &(entry_visitor){visit, context}, err);
}
