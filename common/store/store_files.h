/* Identifies the files that belong to a store, as opposed to those that users keep beside them. */
#ifndef SL_STORE_STORE_FILES_H
#define SL_STORE_STORE_FILES_H

#include "common/base/error.h"

#define SL_NOTES_FILE "notes.jsonl"
#define SL_REJECTS_FILE "rejects.jsonl"

bool sl_directory_contains(const char *directory, const char *name);

/* True for a corrupt store too, if its manifest or its first index is valid. */
bool sl_is_store(const char *directory);
/* A store that was imported as one of several splits, and still has that name. */
bool sl_is_split(const char *directory);

/* By name alone: of an entry in a store, and of one in an LMDB or LevelDB. */
bool sl_is_store_file(const char *name);
bool sl_is_database_file(const char *name);

/* Hard-links the files of the first shard into the store's directory, which Caffe can then open. */
sl_status sl_store_link_first_shard(const char *store, sl_error *err);

#endif
