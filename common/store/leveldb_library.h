/* A C wrapper for libleveldb. The library accesses a directory only through an overlay Env that keeps its
 * writes in memory, so opening a database takes no lock and changes nothing on disk. */
#ifndef SL_STORE_LEVELDB_LIBRARY_H
#define SL_STORE_LEVELDB_LIBRARY_H

#include "common/base/buffer.h"
#include "common/platform/file.h"

/* An uncompressed table without key prefix compression, whose blocks end only on request. */
typedef struct sl_leveldb_table sl_leveldb_table;

/* `file` is borrowed. */
sl_status sl_leveldb_table_start(sl_file *file, sl_leveldb_table **table, sl_error *err);
sl_status sl_leveldb_table_add(sl_leveldb_table *table, sl_bytes key, sl_bytes value, sl_error *err);
/* Sets *length to the table's length so far. */
sl_status sl_leveldb_table_end_block(sl_leveldb_table *table, uint64_t *length, sl_error *err);
sl_status sl_leveldb_table_finish(sl_leveldb_table *table, sl_error *err);
void sl_leveldb_table_free(sl_leveldb_table *table);

/* Writes the metadata files (CURRENT, MANIFEST) that make a directory of tables a database. */
sl_status sl_leveldb_write_metadata(const char *directory, sl_error *err);

typedef struct sl_leveldb sl_leveldb;
typedef sl_status sl_leveldb_visitor(void *context, sl_bytes key, sl_bytes value, sl_error *err);

sl_status sl_leveldb_open(const char *directory, sl_leveldb **database, sl_error *err);
void sl_leveldb_close(sl_leveldb *database);

/* Visits the records in key order, until a visit fails. */
sl_status sl_leveldb_scan(sl_leveldb *database, sl_leveldb_visitor *visit, void *context, sl_error *err);
/* Thread-safe. `key` may point into *value. */
sl_status sl_leveldb_get(sl_leveldb *database, sl_bytes key, sl_buffer *value, sl_error *err);
/* Records that were still in the log count as a table. */
sl_status sl_leveldb_count_tables(sl_leveldb *database, int *count, sl_error *err);

#endif
