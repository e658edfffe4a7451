/* The solver state that solver.c initializes and loop.c runs. */
#ifndef SL_SOLVER_INTERNAL_H
#define SL_SOLVER_INTERNAL_H

#include "train/evaluation/evaluator.h"
#include "train/solver/lr_schedule.h"
#include "train/solver/net_selection.h"
#include "train/solver/optimizer.h"
#include "train/solver/recorder.h"
#include "train/solver/snapshot.h"
#include "train/solver/solver.h"

struct sl_solver {
    sl_solver_options options;
    sl_document *document;
    const Caffe__SolverParameter *settings;
    const sl_lr_policy *policy;
    sl_solver_nets nets;

    sl_device *device;
    sl_model *model;
    sl_optimizer optimizer;
    sl_replica_sync replica_sync;
    sl_scores outputs;
    sl_evaluator *tests;   /* nets.test_count of them. */
    sl_recorder *recorder; /* NULL until the first step, and if the run writes nothing. */

    /* With the weights and the optimizer history, all state that changes between iterations. */
    Caffe__SolverState state;
    sl_arena arena;
    double step_seconds;
    bool has_stepped;
    bool loaders_running; /* The loaders are running from state.data_position. */

    sl_path snapshot_prefix;     /* Empty if the run writes no snapshots. */
    sl_snapshot last_snapshot;   /* Written or resumed from. */
    int last_snapshot_iteration; /* -1 if there is none. */
};

#endif
