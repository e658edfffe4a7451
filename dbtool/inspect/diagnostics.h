/* Lint diagnostics for a store: a count of each kind, and the first few examples. */
#ifndef SL_DBTOOL_INSPECT_DIAGNOSTICS_H
#define SL_DBTOOL_INSPECT_DIAGNOSTICS_H

#include "dbtool/shared/records.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef enum diagnostic_kind {
    LEAKED_IMAGES,
    DIFFERENT_CLASSES,
    DUPLICATE_IMAGES,
    CONFLICTING_DUPLICATES,
    UNREADABLE_IMAGES,
    BAD_LABELS,
    EMPTY_CLASSES,
    RARE_CLASSES,
    ODD_SIZES,
    BAD_BOXES,
    TINY_BOXES,
    REPEATED_BOXES,
    NO_BOXES,
    DIAGNOSTIC_KIND_COUNT,
} diagnostic_kind;

/* Set `example_limit` and zero the rest. */
typedef struct diagnostic_list {
    uint64_t example_limit;
    uint64_t counts[DIAGNOSTIC_KIND_COUNT];
    json_t *examples[DIAGNOSTIC_KIND_COUNT];
    bool out_of_memory;
} diagnostic_list;

/* Counts an occurrence. If it returns true, describe it with diagnostics_add_example(). */
bool diagnostics_count(diagnostic_list *list, diagnostic_kind kind);

/* {"record", "source"}, or NULL if out of memory. */
json_t *create_record_reference(uint64_t record, const sl_record_info *info);
/* Takes ownership of `subject`, a JSON object, and adds `detail` to it. Either may be NULL if out of
 * memory. */
void diagnostics_add_example(diagnostic_list *list, diagnostic_kind kind, json_t *subject, json_t *detail);

/* Counts an occurrence in a record. The detail, which is ASCII, is formatted only if the example is kept. */
#define REPORT_RECORD_DIAGNOSTIC(list, kind, record, info, ...)                                              \
    (diagnostics_count(list, kind)                                                                           \
         ? diagnostics_add_example(list, kind, create_record_reference(record, info),                        \
                                   json_sprintf(__VA_ARGS__))                                                \
         : (void)0)

/* [{"kind", "title", "count", "examples"}] for the kinds that occur, or NULL if out of memory. */
json_t *diagnostics_to_json(const diagnostic_list *list);
void diagnostics_free(diagnostic_list *list);

#endif
