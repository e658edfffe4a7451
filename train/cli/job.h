/* Runs a command on the ranks that its options, or a launcher, request. */
#ifndef SL_CLI_JOB_H
#define SL_CLI_JOB_H

#include "train/cli/options.h"
#include "train/solver/replica_sync.h"

/* `rank_options` has this rank's process group, GPU and threads. Ranks may be threads, which share
 * `request`. */
typedef sl_status rank_main_fn(const void *request, const shared_options *rank_options, sl_error *err);

sl_status run_job(const shared_options *shared, rank_main_fn *rank_main, const void *request, sl_error *err);

typedef struct replica_sync_args {
    const char *format; /* May be NULL. */
    int64_t local_steps;
} replica_sync_args;

#define REPLICA_SYNC_OPTIONS(request)                                                                        \
    {"exchange", "NAME", "fp32|bf16: the format of the gradient all-reduce (default: fp32)",                 \
     .text = &(request).format, .choices = "fp32|bf16"},                                                     \
        {"local-steps", "K", "local SGD: average the ranks' weights every K steps",                          \
         .integer = &(request).local_steps, .min = 1}

sl_replica_sync_options get_replica_sync_options(replica_sync_args request);

#endif
