/* Validates a net against its data before the first step. */
#ifndef SL_MODEL_VALIDATE_DATA_H
#define SL_MODEL_VALIDATE_DATA_H

#include "train/model/model.h"

/* Counts the classes that the loader's store names or uses. Fails for a bare database or a NULL loader. */
sl_status sl_data_count_classes(const sl_loader *loader, int *classes, sl_error *err);

/* For an input that `loader` feeds. Labels beyond the net's class count are an error that lists the required
 * changes. Unused classes, and boxes that match no prior, are logged. */
sl_status sl_data_validate_labels(const sl_model_options *options, sl_loader *loader,
                                  const sl_net_input *input, sl_error *err);

/* The same for sequences: the layers that read `input` must cover the vocabulary size, and in a test must
 * ignore the targets of padding slots. */
sl_status sl_data_validate_vocabulary(const sl_model_options *options, const sl_net *net,
                                      const sl_loader *loader, const sl_net_input *input, sl_error *err);

/* Fails if the test data names a label differently from `train_source`, on which the net was trained.
 * `test_loader` may be NULL. */
sl_status sl_data_check_class_names(const char *const *names, size_t count, const char *train_source,
                                    const sl_loader *test_loader, sl_error *err);

#endif
