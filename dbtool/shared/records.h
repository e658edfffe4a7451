/* What the subcommands share: common options, and access to a store's records. */
#ifndef SL_DBTOOL_SHARED_RECORDS_H
#define SL_DBTOOL_SHARED_RECORDS_H

#include "common/base/json_builders.h"
#include "common/base/options.h"
#include "common/store/reader.h"
#include "formats/caffe/record.h"

#define JSON_OPTION(variable) {"json", .help = "print the result as JSON", .flag = &(variable)}

#define RGB_OPTION(variable)                                                                                 \
    {"rgb", .help = "interpret the planes as red, green, blue, as in a bare CIFAR database",                 \
     .flag = &(variable)}

/* Parses a command line whose first operand is a store, and runs `action` on that store. */
typedef sl_status store_action(sl_store *store, char **operands, void *settings, sl_error *err);
sl_status run_on_store(const sl_syntax *syntax, int argc, char **argv, store_action *action, void *settings,
                       sl_error *err);

/* *record points into *value. Errors name the record. */
sl_status read_record(sl_store *store, uint64_t number, sl_buffer *value, sl_record *record, sl_error *err);
#define fail_in_record(err, status, store, record)                                                           \
    sl_fail_with_prefix(err, status, "%s: record %" PRIu64, sl_store_get_path(store), record)

/* Derives a record's index entry, which points into `record`. The shape is zero if the image is
 * unreadable. */
sl_record_info describe_record(sl_bytes key, const sl_record *record);

/* "images", "sequences of words" or "sequences of characters" */
const char *get_content_name(sl_token_unit sequences);
/* Fails for a store of sequences. `task` names the operation in the error, such as "a mean". */
sl_status require_images(const sl_store *store, const char *task, sl_error *err);

sl_status classify_first_record(sl_store *store, sl_record_kind *kind, bool *detection, sl_error *err);
/* The store's kind; for a bare database, that of its first record. */
sl_status get_record_kind(sl_store *store, sl_record_kind *kind, sl_error *err);

/* Fails if the record's kind is not `kind`. The error does not name the record. */
sl_status check_record_kind(const sl_record *record, sl_record_kind kind, sl_error *err);

/* Like sl_store_visit(), but for a bare database it parses the records to get their labels, shapes and
 * boxes. */
sl_status describe_records(sl_store *store, uint64_t first, uint64_t count, sl_record_visitor *visit,
                           void *context, sl_error *err);

/* NULL if the label has no name. */
const char *get_class_name(const sl_store_summary *summary, int32_t label);

#endif
