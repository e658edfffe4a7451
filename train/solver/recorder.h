/* Records a solver's metrics and predictions for train/report. Every rank makes these calls, and the root
 * rank writes the files. */
#ifndef SL_SOLVER_RECORDER_H
#define SL_SOLVER_RECORDER_H

#include "train/report/files.h"
#include "train/solver/solver.h"

typedef struct sl_recorder sl_recorder;

/* What one step trains on, over all ranks. */
typedef struct sl_workload {
    const char *unit; /* "images" */
    uint64_t count;
} sl_workload;

sl_workload sl_solver_get_workload(const sl_solver *solver);

/* Call before stepping. Opens the solver's recorder, or reopens it if the solver was restored to another
 * iteration. It stays NULL if the solver writes no snapshots; all calls below accept NULL. */
sl_status sl_recorder_start(sl_solver *solver, sl_error *err);
/* Call before the solver's nets close. Finalizes the report if steps were taken since it was last
 * finalized. */
void sl_recorder_close(sl_recorder *recorder);

/* After a test net has run. */
sl_status sl_recorder_record_test(sl_recorder *recorder, size_t test, sl_error *err);

/* Records the current iteration. `rate` is NaN after the last step. `displayed` means that the solver's
 * outputs are up to date. */
void sl_recorder_record_loss(sl_recorder *recorder, float loss, float rate, bool displayed);

void sl_recorder_update(sl_recorder *recorder, sl_report_trigger event);
/* `reason` is NULL unless the run stopped early. */
void sl_recorder_end(sl_recorder *recorder, const char *reason);

#endif
