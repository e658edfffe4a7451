/* Resolves a solver's training and test nets from the many SolverParameter fields that can specify them. */
#ifndef SL_SOLVER_NET_SELECTION_H
#define SL_SOLVER_NET_SELECTION_H

#include "train/model/model.h"

typedef struct sl_test_source {
    sl_net_source net;
    int iterations; /* 0 means every record. */
} sl_test_source;

/* A zeroed struct is safe to free. */
typedef struct sl_solver_nets {
    sl_net_source train;
    sl_test_source *tests;
    size_t test_count;
    sl_document **files;
    size_t file_count;
    Caffe__NetState train_state; /* If it is overridden. Owns its list of stages. */
} sl_solver_nets;

typedef struct sl_net_overrides {
    const char *model;      /* Replaces `net`, or the training net. May be NULL. */
    const char *test_model; /* Replaces all the test nets with one. May be NULL. */
    bool needs_test;        /* There is test data, so test even if the solver has no test_iter. */
    const Caffe__NetState
        *state; /* Its level replaces train_state's, and its stages are added. May be NULL. */
} sl_net_overrides;

/* The solver's document must outlive the nets. Free them even after a failure. */
sl_status sl_solver_nets_read(sl_solver_nets *nets, const sl_document *solver,
                              const sl_net_overrides *overrides, sl_error *err);
void sl_solver_nets_free(sl_solver_nets *nets);

/* As in Caffe, the solver's state for a net overrides the net's own, which overrides `default_phase`. */
Caffe__Phase sl_solver_resolve_phase(const sl_net_source *net, Caffe__Phase default_phase);

#endif
