/* The options that all commands with a net take: data, devices and ranks. */
#ifndef SL_CLI_OPTIONS_H
#define SL_CLI_OPTIONS_H

#include "common/base/options.h"
#include "train/model/model.h"
#include "train/runtime/device.h"

enum { MAX_THREAD_RANKS = 64 };

typedef struct shared_options {
    const char *train_data, *test_data;
    sl_device_options device;              /* For sl_device_select(). */
    int gpus[MAX_THREAD_RANKS], gpu_count; /* Those that --gpu names. */
    sl_job_options job;
    sl_process_group *group; /* Set by run_job(). */
    int64_t batch_size;
    int64_t seed; /* -1 unless given. */
    int classes;  /* As in sl_model_options. */
    uint64_t cache_bytes;
    bool json;
} shared_options;

/* Parses a command's own options and the shared ones, and leaves the operands in argv[0..*argc). */
sl_status parse_job_options(sl_syntax syntax, shared_options *shared, int *argc, char **argv, sl_error *err);
/* The same, followed by start_single_rank(). */
sl_status parse_options(sl_syntax syntax, shared_options *shared, int *argc, char **argv, sl_error *err);
/* For a command that does not call run_job(): rejects multiple ranks, and applies -log_dir. */
sl_status start_single_rank(int thread_ranks, sl_error *err);

/* Parses one GPU index. NULL gives SL_NO_GPU. */
sl_status parse_gpu(const char *text, int *gpu, sl_error *err);

#endif
