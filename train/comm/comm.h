/* The communicator: the ranks of one job and their collectives (all-reduce, all-gather, broadcast), with the
 * same calls for a single rank, threads and MPI.
 *
 * Every rank makes the same calls in the same order, from one thread. None blocks indefinitely: a rank that
 * fails, dies or exceeds the timeout makes the others' calls fail with a message that names it. The first
 * error is sticky. Sums are bitwise identical on every rank and in every run. They are computed in rank
 * order, except that NCCL chooses its own order for float32 all-reduces. */
#ifndef SL_COMM_COMM_H
#define SL_COMM_COMM_H

#include "common/base/buffer.h"
#include "train/backend/backend.h"
#include "train/comm/transport/rank_info.h"

typedef struct sl_comm sl_comm;

typedef struct sl_job_options {
    int thread_ranks; /* Ranks to run as threads, unless a launcher such as mpirun started this process. */
    double timeout;   /* In seconds. */
} sl_job_options;

typedef sl_status sl_rank_main(sl_comm *comm, void *context, sl_error *err);

/* Whether a launcher started this process as one of several. */
bool sl_job_is_launched(void);
/* Runs `rank_main` as each rank of this process. The job fails with the first rank that does, whose message
 * then names it; an error common to all ranks is reported once. If a stalled rank cannot be abandoned, this
 * logs the message and aborts the job's processes with status 1.
 *
 * Only rank 0 logs. Under a launcher its process reports the failure, and the others return SL_END. */
sl_status sl_job_run(sl_job_options options, sl_rank_main *rank_main, void *context, sl_error *err);

/* All of these accept a NULL `comm`, which means a job of one rank. */
sl_rank_info sl_comm_get_rank_info(const sl_comm *comm);
/* All-reduce (sum), in place, on the host. */
sl_status sl_comm_all_reduce_sum(sl_comm *comm, double *values, size_t count, sl_error *err);
/* Fills `gathered`, which has a buffer for each rank, with each rank's `local` bytes. */
sl_status sl_comm_all_gather(sl_comm *comm, sl_bytes local, sl_buffer *gathered, sl_error *err);

typedef enum sl_wire_format { SL_WIRE_FP32, SL_WIRE_BF16 } sl_wire_format;

/* Selects how device memory is transferred: directly, by NCCL, or staged through the host. All ranks call
 * it. */
sl_status sl_comm_attach(sl_comm *comm, sl_device *device, sl_error *err);
/* Aborts any unfinished all-reduces. Call it before their memory is released, and before the device
 * closes. */
void sl_comm_detach(sl_comm *comm);
/* Starts an asynchronous all-reduce (mean) of `values` in device memory, after the kernels queued so far.
 * Later kernels overlap with it, and must not access them. */
sl_status sl_comm_start_all_reduce(sl_comm *comm, float *values, size_t count, sl_wire_format format,
                                   sl_error *err);
/* Kernels queued after this see the result of every all-reduce that was started. */
sl_status sl_comm_wait_all_reduces(sl_comm *comm, sl_error *err);
/* Broadcasts the `values` of rank 0, in device memory. */
sl_status sl_comm_broadcast(sl_comm *comm, float *values, size_t count, sl_error *err);

/* The number of bytes that this rank has sent in all-reduces. */
uint64_t sl_comm_get_bytes_sent(const sl_comm *comm);
/* Such as "MPI, with NCCL between GPUs". */
const char *sl_comm_get_description(const sl_comm *comm);

#endif
