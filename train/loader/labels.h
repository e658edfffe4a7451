/* Validates labels against the net's class count. */
#ifndef SL_LOADER_LABELS_H
#define SL_LOADER_LABELS_H

#include "train/loader/source.h"

/* A rule with no classes allows any label. The message does not name the record. */
sl_status sl_labels_check(const sl_label_rule *rule, int32_t label, const sl_record_box *boxes,
                          size_t box_count, sl_error *err);

/* Checks all labels of one of our stores, or a bounded sample of those of a bare database. */
sl_status sl_labels_check_store(sl_store *store, const sl_label_rule *rule, sl_error *err);

#endif
