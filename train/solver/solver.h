/* Trains a net as a Caffe solver file describes, and logs in Caffe's format. */
#ifndef SL_SOLVER_SOLVER_H
#define SL_SOLVER_SOLVER_H

#include "train/evaluation/scores.h"
#include "train/solver/replica_sync.h"

/* Only `path` and `device` are needed; the rest override the solver. All must outlive the solver. */
typedef struct sl_solver_options {
    const char *path;
    sl_device_options device; /* For sl_device_select(). */
    sl_process_group
        *group;    /* If not NULL, opening and solving are collective, and only the root rank writes files. */
    sl_host *host; /* May be NULL. */
    sl_replica_sync_options replica_sync;
    const char *model, *test_model;
    const char *train_data, *test_data;
    const char *weights;          /* A comma-separated list of files to start from... */
    const char *snapshot;         /* ...or a .solverstate to resume. */
    const char *output_directory; /* For snapshots. */
    const Caffe__NetState *state; /* A level and more stages for the training net. */
    int batch_size;               /* Of the training net, on each rank. */
    int classes;                  /* As in sl_model_options. */
    uint64_t cache_bytes;
    const char *protocol; /* Of mAP: one of SL_AP_PROTOCOL_NAMES. */
    bool has_max_iter, has_seed;
    int max_iter;
    uint64_t seed;
    bool no_shuffle;
} sl_solver_options;

/* Validates everything possible before the first step: the settings, nets, data, weights and snapshot
 * directory. */
sl_status sl_solver_open(const sl_solver_options *options, sl_solver **solver, sl_error *err);
/* Accepts NULL. Does not free the host. */
void sl_solver_free(sl_solver *solver);

/* Resumes from a .solverstate, as if the solver had been opened with it. */
sl_status sl_solver_resume(sl_solver *solver, const char *path, sl_error *err);

/* Trains up to max_iter, then writes a snapshot and tests.
 *
 * A caught Ctrl-C (SL_INTERRUPTED) or bad data stops it early, after a snapshot. A non-finite loss
 * (SL_DIVERGED) stops it before the update, with no new snapshot. A snapshot signal writes one after the
 * step. If any rank encounters one of these, all ranks act on it. */
sl_status sl_solver_solve(sl_solver *solver, sl_error *err);

/* Runs `steps` more steps, even past max_iter, with the tests and snapshots that are due. Fails as
 * sl_solver_solve() does. */
sl_status sl_solver_step(sl_solver *solver, int steps, sl_error *err);
sl_status sl_solver_write_snapshot(sl_solver *solver, sl_error *err);

/* The latest results of one test net. */
const sl_scores *sl_solver_get_test_scores(const sl_solver *solver, size_t test);

#endif
