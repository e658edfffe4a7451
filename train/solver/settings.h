/* Validates a solver file, so that every field is applied, rejected, or logged as having no effect. */
#ifndef SL_SOLVER_SETTINGS_H
#define SL_SOLVER_SETTINGS_H

#include "formats/caffe/document.h"
#include "formats/caffe/schema/solver.pb-c.h"
#include "train/solver/optimizer.h"

/* The document's root is a SolverParameter. The fields that name nets are left to net_selection.h, and those
 * that choose a device to train/runtime/device.h. */
sl_status sl_settings_check(const sl_document *document, sl_error *err);

/* Logs the mAP fields that have no effect, given whether any test net is a detector. */
void sl_settings_warn_ignored_ap_fields(const sl_document *document, bool has_detector);

/* Fails with a message that starts with the source location of the solver's `field`. */
#define sl_fail_setting(err, status, document, field, ...)                                                   \
    (sl_error_set(err, __VA_ARGS__),                                                                         \
     sl_fail_with_prefix(err, status, "%s",                                                                  \
                         sl_document_get_location(document, sl_document_get_root(document), field).text))

/* `solver` must have passed sl_settings_check(). */
sl_optimizer_config sl_settings_get_optimizer_config(const Caffe__SolverParameter *solver);

#endif
