#include "train/loader/labels.h"

#include <inttypes.h>

#include "common/base/random.h"

enum { SAMPLE_RECORDS = 4096, SAMPLE_BYTES = 32 << 20 };

static sl_status check_label(const sl_label_rule *rule, int32_t label, sl_error *err)
{
    const char *layer = rule->layer ? rule->layer : "";
    if (rule->for_boxes && label == rule->background)
        return sl_fail(err, SL_INVALID,
                       "it has a box with label %" PRId32 ", which layer '%s' keeps for the background; "
                       "change background_label_id, or number the classes from 1",
                       label, layer);
    if (!rule->classes || (label >= 0 && label < rule->classes) ||
        (rule->has_ignored_label && label == rule->ignored_label))
        return SL_OK;
    sl_error_set(err, "%s %" PRId32 ", but layer '%s' has %d classes (labels 0 to %d)",
                 rule->for_boxes ? "it has a box with label" : "its label is", label, layer, rule->classes,
                 rule->classes - 1);
    if (label < 0)
        return sl_fail(err, SL_INVALID, "%s; fix the label, or set ignore_label", err->message);
    return sl_fail(err, SL_INVALID, "%s; raise the num_output that feeds that layer, or fix the labels",
                   err->message);
}

sl_status sl_labels_check(const sl_label_rule *rule, int32_t label, const sl_record_box *boxes,
                          size_t box_count, sl_error *err)
{
    for (size_t i = 0; i < box_count && rule->for_boxes; i++)
        SL_TRY(check_label(rule, boxes[i].label, err));
    return rule->for_boxes ? SL_OK : check_label(rule, label, err);
}

typedef struct label_scan {
    sl_store *store;
    const sl_label_rule *rule;
} label_scan;

static sl_status check_index_entry(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    const label_scan *scan = context;
    return sl_source_prefix_error(scan->store, record,
                                  sl_labels_check(scan->rule, info->label, info->boxes, info->box_count, err),
                                  err);
}

/* The manifest shows whether any label is invalid; only then is the index searched for a record to name. */
static sl_status check_summary(sl_store *store, const sl_label_rule *rule, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(store);
    sl_status status = SL_OK;
    for (size_t i = 0; i < summary->label_count && status == SL_OK; i++)
        status = check_label(rule, summary->labels[i].label, err);
    if (status == SL_OK)
        return SL_OK;
    status = sl_store_visit(store, 0, summary->records, check_index_entry, &(label_scan){store, rule}, err);
    if (status == SL_INVALID)
        sl_error_set(err, "%s (the store's labels run from %" PRId32 " to %" PRId32 ")", err->message,
                     summary->labels[0].label, summary->labels[summary->label_count - 1].label);
    return status;
}

/* Checks the last record, where data sorted by class has its highest label, and a random sample of others: a
 * fixed stride could alias with periodic labels. */
static sl_status check_sample(sl_store *store, const sl_label_rule *rule, sl_source_record *buffer,
                              sl_error *err)
{
    uint64_t last_record = sl_store_count_records(store) - 1, bytes = 0;
    for (uint64_t i = 0; i <= last_record && i < SAMPLE_RECORDS && bytes < SAMPLE_BYTES; i++) {
        uint64_t record = i ? sl_random_permute_index(0, i - 1, last_record) : last_record;
        const sl_record *view = &buffer->view;
        SL_TRY(sl_source_read(store, record, buffer, err));
        SL_TRY(sl_source_prefix_error(
            store, record, sl_labels_check(rule, view->datum.label, view->boxes, view->box_count, err), err));
        bytes += buffer->bytes.size;
    }
    return SL_OK;
}

sl_status sl_labels_check_store(sl_store *store, const sl_label_rule *rule, sl_error *err)
{
    if (!sl_store_get_summary(store)->bare)
        return check_summary(store, rule, err);
    sl_source_record buffer = {0};
    sl_status status = check_sample(store, rule, &buffer, err);
    sl_source_record_free(&buffer);
    return status;
}
