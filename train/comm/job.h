/* The ranks of a job that run in this process. */
#ifndef SL_COMM_JOB_H
#define SL_COMM_JOB_H

#include "train/comm/state.h"

typedef enum sl_job_stage { SL_JOB_STARTING, SL_JOB_RUNNING, SL_JOB_CLOSING, SL_JOB_DONE } sl_job_stage;

typedef struct sl_job sl_job;

typedef struct sl_job_rank {
    sl_comm comm;
    const sl_job *job;
    sl_thread *thread;
    unsigned heartbeat; /* These two belong to the watchdog. */
    sl_stopwatch heartbeat_timer;
} sl_job_rank;

struct sl_job {
    const sl_transport *transport;
    sl_rank_info expected;
    double timeout;
    sl_rank_main *rank_main;
    void *context;
    sl_job_rank *ranks; /* Once it is running. */
    int rank_count;

    sl_mutex lock;
    sl_condition stage_changed;
    sl_job_stage stage;
    sl_error last_message;
};

/* Takes an sl_job, and aborts its processes when a rank or a library call hangs. Runs until the job ends. */
void sl_watchdog_run(void *context);

#endif
