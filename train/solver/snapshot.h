/* Snapshots (checkpoints), from which a run can be resumed: <prefix>_iter_<N>.caffemodel and .solverstate. */
#ifndef SL_SOLVER_SNAPSHOT_H
#define SL_SOLVER_SNAPSHOT_H

#include "common/base/path.h"
#include "formats/caffe/schema/solver.pb-c.h"
#include "train/model/model.h"
#include "train/solver/optimizer.h"

typedef struct sl_snapshot {
    sl_path weights, state;
} sl_snapshot;

/* Computes the prefix from the solver's and from `output_directory`, which may be NULL. Creates its
 * directory, and verifies that it is writable. */
sl_status sl_snapshot_prepare(const sl_document *solver, const char *output_directory, sl_path *prefix,
                              sl_error *err);

/* Each file is written atomically, the weights first, so a state never references incomplete weights.
 * *written changes only on success. */
sl_status sl_snapshot_write(const char *prefix, const Caffe__SolverState *state, const sl_model *model,
                            const sl_optimizer_history *history, sl_snapshot *written, sl_error *err);

/* Reads and checks a .solverstate, ours or Caffe's. */
sl_status sl_snapshot_read(const char *path, sl_document **saved, sl_error *err);
/* Loads the optimizer history, and the weights that the state references. */
sl_status sl_snapshot_restore(const sl_document *saved, sl_net *net, const sl_optimizer_history *history,
                              sl_snapshot *restored, sl_error *err);

#endif
