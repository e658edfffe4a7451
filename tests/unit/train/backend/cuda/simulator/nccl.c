/* NCCL between the devices of one process. Each collective is built from sends and receives, and a receive
 * blocks its stream until the message arrives or the rank aborts. Unlike in NCCL, no call blocks the host on
 * other ranks.
 *
 * Under mpirun it reports an unsupported version, since it cannot reach other processes. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

#define HANDLE "NCCL communicator"

typedef struct message {
    struct message *next;
    size_t size;
    max_align_t bytes[];
} message;

typedef struct clique {
    sim_object object;
    sl_nccl_id id;
    int member_count, devices[SIM_MAX_DEVICES];        /* A rank's device plus one, once it has joined. */
    message *queues[SIM_MAX_DEVICES][SIM_MAX_DEVICES]; /* By sender and receiver. */
} clique;

struct ncclComm {
    sim_object object;
    clique *clique;
    int rank, ranks;
    bool aborted;
};

typedef struct transfer {
    sl_nccl comm;
    int peer;
    const void *data;
    size_t bytes;
    sl_cu_stream stream;
    bool averages; /* Reduces floats in rank order. */
} transfer;

static thread_local bool in_group;
static thread_local transfer pending_receives[SIM_MAX_DEVICES];
static thread_local int receive_count;

static void run_send(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    const transfer *t = work->arguments;
    if (t->comm->aborted)
        return;
    message **link = &t->comm->clique->queues[t->comm->rank][t->peer];
    while (*link)
        link = &(*link)->next;
    *link = sim_allocate_zeroed(sizeof **link + t->bytes);
    (*link)->size = t->bytes;
    memcpy((*link)->bytes, pointers[0], t->bytes);
}

static bool has_arrived(const sim_work *work)
{
    const transfer *t = work->arguments;
    return t->comm->aborted || t->comm->clique->queues[t->peer][t->comm->rank];
}

static void run_receive(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    const transfer *t = work->arguments;
    message **queue = &t->comm->clique->queues[t->peer][t->comm->rank], *next = *queue;
    if (!next)
        return;
    SIM_REQUIRE(next->size == t->bytes, "%zu bytes were sent, but %zu expected", next->size, t->bytes);
    if (t->averages && t->peer > 0) {
        float *total = pointers[0], divisor = t->peer == t->comm->ranks - 1 ? (float)t->comm->ranks : 1;
        for (size_t i = 0; i < t->bytes / sizeof *total; i++)
            total[i] = (total[i] + ((const float *)next->bytes)[i]) / divisor;
    } else {
        memcpy(pointers[0], next->bytes, t->bytes);
    }
    *queue = next->next;
    free(next);
}

static void submit_transfer(transfer t, bool receiving)
{
    SIM_REQUIRE(t.peer >= 0 && t.peer < t.comm->ranks, "there is no rank %d", t.peer);
    sim_work work = {receiving ? "NCCL's receive" : "NCCL's send",
                     receiving ? run_receive : run_send,
                     {{(uintptr_t)t.data, t.bytes, .written = receiving}},
                     .arguments = &t,
                     .argument_bytes = sizeof t,
                     .is_ready = receiving ? has_arrived : nullptr};
    sim_submit(t.stream, &work);
    sim_run_unblocked_work();
}

static size_t get_byte_count(size_t count, unsigned type)
{
    SIM_REQUIRE(type == SL_ncclUint8 || type == SL_ncclFloat32, "type %u is not simulated", type);
    return type == SL_ncclUint8 ? count : count * sizeof(float);
}

unsigned ncclGetVersion(int *version)
{
    SIM_ENTER(ncclGetVersion, SIM_NO_PRECONDITION);
    *version = sim_get_env_integer("OMPI_COMM_WORLD_SIZE", 1) > 1 ? 2804 : 29900;
    return 0;
}

const char *ncclGetErrorString(unsigned status)
{
    return status ? "simulated failure" : "no error";
}

unsigned ncclGetUniqueId(sl_nccl_id *id)
{
    static uint64_t id_count;
    SIM_ENTER(ncclGetUniqueId, SIM_NO_PRECONDITION);
    *id = (sl_nccl_id){"id"};
    id_count++;
    memcpy(id->internal + sizeof *id - sizeof id_count, &id_count, sizeof id_count);
    return 0;
}

unsigned ncclCommInitRank(sl_nccl *comm, int ranks, sl_nccl_id id, int rank)
{
    SIM_ENTER(ncclCommInitRank, SIM_NO_CAPTURE);
    SIM_REQUIRE(strcmp(id.internal, "id") == 0, "the id is not from ncclGetUniqueId");
    SIM_REQUIRE(rank >= 0 && rank < ranks && ranks <= SIM_MAX_DEVICES, "rank %d of %d", rank, ranks);
    clique *group = sim_find_next_object(nullptr, "clique");
    while (group && memcmp(&group->id, &id, sizeof id) != 0)
        group = sim_find_next_object(group, "clique");
    group = group ? group : sim_create_object("clique", -1, sizeof *group);
    group->id = id;
    SIM_REQUIRE(!group->devices[rank], "rank %d has joined already", rank);
    for (int other = 0; other < ranks; other++)
        SIM_REQUIRE(group->devices[other] != sim_get_current_device() + 1, "two ranks share a device");
    group->devices[rank] = sim_get_current_device() + 1;
    group->member_count++;
    *comm = sim_create_object(HANDLE, sim_get_current_device(), sizeof **comm);
    **comm = (struct ncclComm){(*comm)->object, group, rank, ranks, false};
    return 0;
}

unsigned ncclCommGetAsyncError(sl_nccl comm, unsigned *status)
{
    SIM_ENTER(ncclCommGetAsyncError, SIM_CONTEXT);
    sim_check_handle(comm, HANDLE);
    *status = 0;
    return 0;
}

static void destroy_clique(clique *group)
{
    for (int from = 0; from < SIM_MAX_DEVICES; from++)
        for (int to = 0; to < SIM_MAX_DEVICES; to++)
            for (message *next = group->queues[from][to], *after; next; next = after) {
                after = next->next;
                free(next);
            }
    sim_destroy_object(group, "clique");
}

unsigned ncclCommAbort(sl_nccl comm)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_ncclCommAbort, SIM_NO_CAPTURE);
    sim_check_handle(comm, HANDLE);
    comm->aborted = true;
    sim_run_unblocked_work();
    if (--comm->clique->member_count == 0)
        destroy_clique(comm->clique);
    sim_destroy_object(comm, HANDLE);
    return status;
}

unsigned ncclGroupStart(void)
{
    SIM_ENTER(ncclGroupStart, SIM_NO_CAPTURE);
    SIM_REQUIRE(!in_group, "nested groups are not simulated");
    in_group = true;
    return 0;
}

unsigned ncclGroupEnd(void)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_ncclGroupEnd, SIM_NO_CAPTURE);
    SIM_REQUIRE(in_group, "no group has started");
    for (int i = 0; i < receive_count; i++)
        submit_transfer(pending_receives[i], true);
    in_group = false;
    receive_count = 0;
    return status;
}

unsigned ncclSend(const void *from, size_t count, unsigned type, int peer, sl_nccl comm, sl_cu_stream stream)
{
    SIM_ENTER(ncclSend, SIM_NO_CAPTURE);
    SIM_REQUIRE(in_group, "outside a group, ranks that all send first deadlock");
    submit_transfer(
        (transfer){sim_check_handle(comm, HANDLE), peer, from, get_byte_count(count, type), stream, false},
        false);
    return 0;
}

unsigned ncclRecv(void *to, size_t count, unsigned type, int peer, sl_nccl comm, sl_cu_stream stream)
{
    SIM_ENTER(ncclRecv, SIM_NO_CAPTURE);
    SIM_REQUIRE(in_group && receive_count < SIM_MAX_DEVICES,
                "only a group with a receive from each rank is simulated");
    pending_receives[receive_count++] =
        (transfer){sim_check_handle(comm, HANDLE), peer, to, get_byte_count(count, type), stream, false};
    return 0;
}

static void exchange_with_all_ranks(sl_nccl comm, const void *from, char *to, size_t bytes,
                                    sl_cu_stream stream, bool averages)
{
    sim_check_handle(comm, HANDLE);
    SIM_REQUIRE(!in_group, "collectives in a group are not simulated");
    for (int peer = 0; peer < comm->ranks; peer++)
        submit_transfer((transfer){comm, peer, from, bytes, stream, false}, false);
    for (int peer = 0; peer < comm->ranks; peer++)
        submit_transfer((transfer){comm, peer, averages ? to : to + peer * bytes, bytes, stream, averages},
                        true);
}

unsigned ncclAllGather(const void *from, void *to, size_t count, unsigned type, sl_nccl comm,
                       sl_cu_stream stream)
{
    SIM_ENTER(ncclAllGather, SIM_NO_CAPTURE);
    exchange_with_all_ranks(comm, from, to, get_byte_count(count, type), stream, false);
    return 0;
}

unsigned ncclAllReduce(const void *from, void *to, size_t count, unsigned type, unsigned op, sl_nccl comm,
                       sl_cu_stream stream)
{
    SIM_ENTER(ncclAllReduce, SIM_NO_CAPTURE);
    SIM_REQUIRE(type == SL_ncclFloat32 && op == SL_ncclAvg, "only ncclAvg of floats is simulated");
    exchange_with_all_ranks(comm, from, to, get_byte_count(count, type), stream, true);
    return 0;
}
