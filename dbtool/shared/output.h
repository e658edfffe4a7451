/* Shared output handling for the commands that derive one store from another. */
#ifndef SL_DBTOOL_SHARED_OUTPUT_H
#define SL_DBTOOL_SHARED_OUTPUT_H

#include "common/store/staging.h"
#include "common/store/writer.h"
#include "dbtool/shared/input.h"
#include "dbtool/shared/key_order.h"

/* `action` creates the directory staging->content, which is then committed as `output_path`. On failure
 * nothing is left behind. */
typedef sl_status staged_action(void *context, const sl_staging *staging, sl_error *err);
sl_status run_staged(const char *output_path, staged_action *action, void *context, sl_error *err);
sl_status stop_if_interrupted(sl_error *err);

typedef struct output_options {
    input_options input;
    const char *backend; /* NULL and 0 keep the input's. */
    uint64_t shard_size;
    bool json;
} output_options;

/* Parses a command line that takes these options in addition to its own. */
sl_status parse_with_output_options(sl_syntax syntax, output_options *options, int *argc, char **argv,
                                    sl_error *err);

typedef struct output_store {
    sl_store_writer *writer;
    sl_path path;
    key_order keys;
    bool detection;
} output_store;

/* Takes the kind, channel order and class names from `prototype`, and the backend and shard size from
 * `options` or else from `defaults`. The names are borrowed. Close it even on failure; a zero-initialized one
 * is safe to close. */
sl_status output_create(const char *path, const sl_store_summary *prototype, const sl_manifest *defaults,
                        const output_options *options, output_store *output, sl_error *err);
sl_status output_add(output_store *output, const sl_record_info *info, sl_bytes value, sl_error *err);
sl_status output_finish(output_store *output, sl_error *err);
void output_close(output_store *output);

/* These report on a finished store, which is now at `path`. */
json_t *output_to_json(const output_store *output, const char *path);
void output_print(const output_store *output, const char *path);
sl_status output_report(const output_store *output, const char *path, bool json, sl_error *err);

/* Writes labelmap.prototxt into `directory`. Without class names, labels are named by their numbers. */
sl_status write_labelmap(const char *directory, const sl_store_summary *summary, sl_error *err);

#endif
