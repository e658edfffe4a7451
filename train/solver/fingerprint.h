/* Verifies that all ranks have the same configuration, data and weights, by content hash and never by
 * path. */
#ifndef SL_SOLVER_FINGERPRINT_H
#define SL_SOLVER_FINGERPRINT_H

#include "formats/caffe/schema/solver.pb-c.h"
#include "train/solver/replica_sync.h"

/* Set `group` and zero the rest. With one rank nothing is read. An error is deferred to
 * sl_fingerprint_compare(). */
typedef struct sl_fingerprint {
    sl_process_group *group;
    sl_buffer entries;
    sl_status status;
    sl_error error;
} sl_fingerprint;

/* `format` describes the value, as in "the seed". */
void sl_fingerprint_add_number(sl_fingerprint *print, uint64_t number, const char *format, ...)
    SL_PRINTF(3, 4);
void sl_fingerprint_add_settings(sl_fingerprint *fingerprint, const Caffe__SolverParameter *settings);
void sl_fingerprint_add_sync_options(sl_fingerprint *fingerprint, sl_replica_sync_options options);
/* Adds the model's data and layers. `role` is, for example, "training". */
void sl_fingerprint_add_model(sl_fingerprint *fingerprint, const sl_model *model, const char *role);
/* `flat` is a device buffer with the layout of the net's weights. */
void sl_fingerprint_add_flat_buffer(sl_fingerprint *fingerprint, const sl_model *model, const float *flat,
                                    const char *description);

/* Fails on all ranks, naming the first rank and the first entry that differ. Frees the fingerprint. */
sl_status sl_fingerprint_compare(sl_fingerprint *fingerprint, sl_error *err);

#endif
