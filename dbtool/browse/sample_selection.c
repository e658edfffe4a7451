#include <stdlib.h>

#include "common/base/random.h"
#include "dbtool/browse/gallery.h"

static void select_record(record_selection *selection, uint64_t record, size_t limit)
{
    if (selection->count >= limit)
        return;
    size_t index = selection->count;
    while (index > 0 && selection->records[index - 1] > record)
        index--;
    if (index > 0 && selection->records[index - 1] == record)
        return;
    memmove(selection->records + index + 1, selection->records + index,
            (selection->count++ - index) * sizeof record);
    selection->records[index] = record;
}

static int compare_by_frequency(const void *a, const void *b)
{
    const label_bin *first = *(const label_bin *const *)a, *second = *(const label_bin *const *)b;
    return first->records != second->records ? COMPARE(first->records, second->records)
                                             : COMPARE(first->label, second->label);
}

static void select_from_each_class(record_selection *selection, const label_bin **classes, size_t count,
                                   size_t sample, size_t limit)
{
    for (size_t i = 0; i < count; i++)
        if (sample < classes[i]->records)
            select_record(selection, classes[i]->samples[sample], limit);
}

static void select_diagnostic_examples(record_selection *selection, const diagnostic_list *diagnostics)
{
    for (size_t i = 0; i < diagnostics->example_limit; i++) {
        for (int kind = 0; kind < DIAGNOSTIC_KIND_COUNT; kind++) {
            const json_t *example = json_array_get(diagnostics->examples[kind], i);
            const json_t *references[] = {example, json_object_get(example, "same_as")};
            for (size_t j = 0; j < SL_COUNT(references); j++) {
                const json_t *record = json_object_get(references[j], "record");
                if (record)
                    select_record(selection, (uint64_t)json_integer_value(record), selection->limit);
            }
        }
    }
}

sl_status gallery_select_records(const store_scan *scan, size_t limit, record_selection *selection,
                                 sl_error *err)
{
    uint64_t records = sl_store_count_records(scan->store);
    size_t count = scan->classes.count;
    limit = (size_t)SL_MIN(limit, records);
    *selection = (record_selection){calloc(limit + 1, sizeof *selection->records), .limit = limit};
    const label_bin **classes = calloc(count + 1, sizeof *classes);
    if (!selection->records || !classes) {
        free(classes);
        return sl_fail_memory(err);
    }
    for (size_t i = 0; i < count; i++)
        classes[i] = &scan->classes.classes[i];
    qsort(classes, count, sizeof *classes, compare_by_frequency);
    select_from_each_class(selection, classes, count, 0, limit);
    select_diagnostic_examples(selection, &scan->diagnostics);
    for (size_t sample = 1; sample < RESERVOIR_SIZE; sample++)
        select_from_each_class(selection, classes, count, sample, limit / 2);
    for (uint64_t position = 0; selection->count < limit; position++)
        select_record(selection, sl_random_permute_index(0, position, records), limit);
    free(classes);
    return SL_OK;
}
