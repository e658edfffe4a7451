/* The input of an import, a dataset or a database, as splits of entries. */
#ifndef SL_DBTOOL_IMPORT_INPUT_H
#define SL_DBTOOL_IMPORT_INPUT_H

#include "common/store/reader.h"
#include "dbtool/import/import.h"

typedef struct import_input {
    const import_request *request;
    const char *format;
    const sl_split *splits;
    size_t split_count;
    const char *const *class_names;
    size_t class_count;
    sl_class_ids class_ids;
    sl_record_kind kind;
    bool rgb; /* Raw planes are in RGB order. */
    sl_token_unit sequences;
    bool raw;             /* There is nothing to decode. */
    uint64_t fingerprint; /* Changes when the input does. */

    sl_source source;
    sl_dataset dataset;
    sl_source_file idx_files[2];
    sl_store *database; /* NULL for a dataset. */
    sl_split database_split;
} import_input;

/* A sample of a dataset, or else a record of a database. */
typedef struct import_entry {
    const sl_sample *sample;
    uint64_t record;
    const sl_record_info *info;
} import_entry;

/* The entry is valid only during the visit. */
typedef sl_status import_entry_visitor(void *context, const import_entry *entry, sl_error *err);

/* The classes of `existing`, which may be NULL, keep their labels. Close the input even on failure. */
sl_status input_open(const import_request *request, const char *scratch, const sl_store_summary *existing,
                     import_input *input, sl_error *err);
void input_close(import_input *input);

/* Visits a split's entries in a deterministic order. */
sl_status input_read(const import_input *input, const sl_split *split, import_entry_visitor *visit,
                     void *context, sl_error *err);

/* Raw color planes keep their channel order, even if they are resized. */
static inline bool input_is_rgb_preserved(const import_input *input)
{
    const import_transform *transform = &input->request->transform;
    return input->rgb && transform->encoding <= ENCODE_RAW && !transform->gray;
}

/* These combine a value into a fingerprint. `text` may be NULL. */
uint64_t hash_integer(uint64_t hash, uint64_t number);
uint64_t hash_string(uint64_t hash, const char *text);

#endif
