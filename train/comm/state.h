/* One rank's state. Its own thread and its background thread share it under `lock`, which the functions of
 * this directory expect to be held unless they say otherwise. The watchdog takes no lock, and reads only what
 * is atomic or can no longer change. */
#ifndef SL_COMM_STATE_H
#define SL_COMM_STATE_H

#include "common/platform/thread.h"
#include "train/comm/comm.h"
#include "train/comm/stopwatch.h"
#include "train/comm/transport/transport.h"

/* In an all-to-all round, each rank sends one message to every other. The communicator owns the buffers,
 * since an aborted round stays in flight. */
typedef struct sl_all_to_all {
    uint8_t *buffers;       /* A send buffer for each rank, then a receive buffer for each. */
    sl_transfer *transfers; /* Likewise. */
} sl_all_to_all;

/* Identifies the collective that a round belongs to. A mismatch between ranks is an error. */
typedef struct sl_collective_tag {
    enum {
        SL_COLLECTIVE_ALL_REDUCE_SUM,
        SL_COLLECTIVE_ALL_GATHER,
        SL_COLLECTIVE_BROADCAST,
        SL_COLLECTIVE_ALL_REDUCE,
        SL_COLLECTIVE_ALL_REDUCE_BF16
    } collective;
    uint64_t count;
} sl_collective_tag;

typedef enum sl_exit_kind {
    SL_EXIT_UNREPORTED,
    SL_EXIT_FINISHED,
    SL_EXIT_FAILED,
    SL_EXIT_TIMED_OUT,
    SL_EXIT_ABORTED /* Because of another rank's report. */
} sl_exit_kind;

/* Each rank sends one exit report to all the others. From those, all compute the same job status. */
typedef struct sl_exit_report {
    sl_exit_kind kind;
    uint64_t completed_rounds[SL_CHANNEL_COUNT]; /* Completed so far, per channel. */
    double wait_seconds;
    sl_status status;
    sl_error failure;
} sl_exit_report;

typedef struct sl_all_reduce_op {
    float *values;
    size_t count;
    sl_wire_format format;
} sl_all_reduce_op;

static inline size_t sl_wire_get_value_size(sl_wire_format format)
{
    return format == SL_WIRE_BF16 ? sizeof(uint16_t) : sizeof(float);
}

typedef struct sl_all_reduce_queue {
    sl_all_reduce_op ops[SL_GPU_COMM_EVENTS];
    size_t count, first; /* The operations before `first` are complete... */
    size_t done;         /* ...as are this many of its values. */
    enum { SL_PHASE_IDLE, SL_PHASE_REDUCE_SCATTER, SL_PHASE_ALL_GATHER } phase;
} sl_all_reduce_queue;

struct sl_comm {
    const sl_transport *transport;
    void *transport_state;
    sl_rank_info rank_info;
    double timeout;
    sl_mutex lock;

    size_t buffer_bytes; /* The max payload of a message. */
    sl_all_to_all all_to_all[SL_CHANNEL_ALL_REDUCE + 1];
    uint64_t completed_rounds[SL_CHANNEL_COUNT];

    atomic_uint awaited_channels; /* A bit for each channel that the rank waits on. */
    atomic_uint heartbeat;        /* Changes whenever `wait_timer` restarts. */
    sl_stopwatch wait_timer;

    sl_exit_report *exit_reports;
    sl_transfer *exit_transfers; /* To each rank, then from each. */
    sl_status status;
    sl_error failure;

    sl_thread *background_thread;
    sl_condition wake;
    bool closing;

    sl_all_reduce_queue host_queue, gpu_queue;
    bool has_aborted_all_reduces; /* Their rounds may still be in flight. */
    _Atomic uint64_t bytes_sent;
    sl_device *device;
    /* These two are NULL unless the device is a GPU. */
    const sl_collective_ops *collectives;
    sl_gpu_comm *gpu_comm;
    bool uses_nccl;
    char description[64];
};

#endif
