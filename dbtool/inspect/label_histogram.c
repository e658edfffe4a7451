#include "dbtool/inspect/label_histogram.h"

#include <stdlib.h>

#include "common/base/random.h"
#include "common/store/manifest.h"

static sl_status find_class(label_histogram *histogram, int32_t label, label_bin **entry, sl_error *err)
{
    uint32_t index = sl_index_map_get(&histogram->index_by_label, label);
    if (index == SL_INDEX_MAP_ABSENT) {
        if (histogram->count == SL_MAX_LABELS)
            return sl_fail(err, SL_INVALID, "over %d different labels are too many to be classes",
                           SL_MAX_LABELS);
        index = (uint32_t)histogram->count;
        SL_TRY(SL_RESERVE(histogram->classes, histogram->capacity, histogram->count + 1, err));
        SL_TRY(sl_index_map_put(&histogram->index_by_label, label, index, err));
        histogram->classes[histogram->count++] = (label_bin){.label = label};
    }
    *entry = &histogram->classes[index];
    return SL_OK;
}

static sl_status count_label(label_histogram *histogram, uint64_t record, int32_t label, bool is_box,
                             sl_error *err)
{
    label_bin *entry;
    SL_TRY(find_class(histogram, label, &entry, err));
    entry->boxes += is_box;
    if (entry->records && entry->last_record == record)
        return SL_OK;
    entry->last_record = record;
    /* Reservoir sampling. */
    sl_random random = {.key = (uint32_t)label, .counter = record};
    uint64_t seen = entry->records++,
             index = seen < RESERVOIR_SIZE ? seen : sl_random_next_below(&random, seen + 1);
    if (index < RESERVOIR_SIZE)
        entry->samples[index] = record;
    return SL_OK;
}

sl_status label_histogram_add_record(label_histogram *histogram, uint64_t record, const sl_record_info *info,
                                     bool detection, sl_error *err)
{
    if (!detection)
        return count_label(histogram, record, info->label, false, err);
    for (size_t i = 0; i < info->box_count; i++)
        SL_TRY(count_label(histogram, record, info->boxes[i].label, true, err));
    return SL_OK;
}

static int compare_by_label(const void *a, const void *b)
{
    const label_bin *first = a, *second = b;
    return COMPARE(first->label, second->label);
}

sl_status label_histogram_finish(label_histogram *histogram, const sl_store_summary *summary, bool detection,
                                 sl_error *err)
{
    label_bin *entry;
    for (size_t label = detection ? 1 : 0; label < summary->class_count; label++)
        if (*summary->class_names[label])
            SL_TRY(find_class(histogram, (int32_t)label, &entry, err));
    if (histogram->count)
        qsort(histogram->classes, histogram->count, sizeof *histogram->classes, compare_by_label);
    return SL_OK;
}

void label_histogram_free(label_histogram *histogram)
{
    free(histogram->classes);
    sl_index_map_free(&histogram->index_by_label);
}

json_t *label_bin_to_json(const label_bin *entry, const sl_store_summary *summary)
{
    return json_pack("{si ss? sI sI}", "label", (int)entry->label, "name",
                     get_class_name(summary, entry->label), "records", (json_int_t)entry->records, "boxes",
                     (json_int_t)entry->boxes);
}
