/* Streams, events and graphs. Vector clocks track the happens-before relation between work items. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

enum { CAPTURE_INVALIDATED = 901 };

typedef struct work_node {
    sim_work work;
    void *pointers[SIM_MAX_SPANS]; /* These two are for blocked work. */
    sim_timestamp timestamp;
    struct work_node *next;
    max_align_t arguments[];
} work_node;

typedef struct work_list {
    sim_object object;
    work_node *first, *last;
} work_list;

struct CUstream_st {
    sim_object object;
    sim_timestamp now;
    work_list blocked;
    work_list *capture;
    const void *capturing_thread;
    bool capture_invalidated;
};

struct CUevent_st {
    sim_object object;
    sim_vector_clock clock;
};

static sim_vector_clock host_clock;
static sl_cu_stream streams[SIM_MAX_STREAMS];
static thread_local char thread_tag;

static void merge_clocks(sim_vector_clock *clock, const sim_vector_clock *other)
{
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        clock->ticks[i] = SL_MAX(clock->ticks[i], other->ticks[i]);
}

static bool is_blocked(const sim_vector_clock *clock)
{
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        if (streams[i] && streams[i]->blocked.first &&
            streams[i]->blocked.first->timestamp.clock.ticks[i] <= clock->ticks[i])
            return true;
    return false;
}

static void synchronize_host(const sim_vector_clock *clock)
{
    SIM_REQUIRE(!is_blocked(clock), "this would block forever if another rank failed");
    merge_clocks(&host_clock, clock);
    sim_complete_copies();
}

bool sim_is_synchronized(int stream, uint64_t tick)
{
    return host_clock.ticks[stream] >= tick;
}

void sim_wait_for_device(void)
{
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        if (streams[i] && streams[i]->object.device == sim_get_current_device())
            synchronize_host(&streams[i]->now.clock);
}

bool sim_is_thread_capturing(void)
{
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        if (streams[i] && streams[i]->capture && streams[i]->capturing_thread == &thread_tag)
            return true;
    return false;
}

bool sim_is_stream_capturing(sl_cu_stream stream)
{
    sim_check_handle(stream, "stream");
    return stream->capture;
}

void sim_invalidate_captures(void)
{
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        if (streams[i] && streams[i]->capturing_thread == &thread_tag)
            streams[i]->capture_invalidated = true;
}

static void append_work(work_list *graph, const sim_work *work)
{
    work_node *created = sim_allocate_zeroed(sizeof *created + work->argument_bytes);
    created->work = *work;
    if (work->arguments)
        created->work.arguments = memcpy(created->arguments, work->arguments, work->argument_bytes);
    *(graph->last ? &graph->last->next : &graph->first) = created;
    graph->last = created;
}

static void destroy_work_list(void *handle, const char *kind)
{
    work_list *graph = sim_check_handle(handle, kind);
    for (work_node *next; graph->first; graph->first = next) {
        next = graph->first->next;
        free(graph->first);
    }
    sim_destroy_object(graph, kind);
}

void sim_submit(sl_cu_stream stream, const sim_work *work)
{
    bool captured = sim_is_stream_capturing(stream);
    if (work->owner)
        sim_check_handle(work->owner, work->owner_kind);
    if (!captured) {
        merge_clocks(&stream->now.clock, &host_clock);
        stream->now.clock.ticks[stream->now.stream]++;
    }
    void *pointers[SIM_MAX_SPANS];
    for (int i = 0; i < SIM_MAX_SPANS; i++)
        pointers[i] = sim_access_span(work->name, &work->spans[i], captured ? nullptr : &stream->now);
    if (captured) {
        append_work(stream->capture, work);
    } else if (stream->blocked.first || (work->is_ready && !work->is_ready(work))) {
        append_work(&stream->blocked, work);
        memcpy(stream->blocked.last->pointers, pointers, sizeof pointers);
        stream->blocked.last->timestamp = stream->now;
    } else {
        work->run(work, pointers, &stream->now);
    }
}

static bool try_run_first(work_list *queue)
{
    work_node *next = queue->first;
    if (!next || (next->work.is_ready && !next->work.is_ready(&next->work)))
        return false;
    next->work.run(&next->work, next->pointers, &next->timestamp);
    queue->first = next->next;
    queue->last = queue->first ? queue->last : nullptr;
    free(next);
    return true;
}

void sim_run_unblocked_work(void)
{
    for (bool progressed = true; progressed;) {
        progressed = false;
        for (int i = 0; i < SIM_MAX_STREAMS; i++)
            progressed |= streams[i] && try_run_first(&streams[i]->blocked);
    }
}

unsigned cuStreamCreate(sl_cu_stream *stream, unsigned flags)
{
    SIM_ENTER(cuStreamCreate, SIM_CONTEXT);
    SIM_REQUIRE(flags <= SL_CU_STREAM_NON_BLOCKING, "unknown flags");
    int slot = 0;
    while (slot < SIM_MAX_STREAMS && streams[slot])
        slot++;
    SIM_REQUIRE(slot < SIM_MAX_STREAMS, "more streams than are simulated");
    *stream = streams[slot] = sim_create_object("stream", sim_get_current_device(), sizeof **stream);
    (*stream)->now = (sim_timestamp){slot, host_clock};
    return 0;
}

unsigned cuStreamDestroy_v2(sl_cu_stream stream)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuStreamDestroy_v2, SIM_CONTEXT);
    SIM_REQUIRE(!sim_is_stream_capturing(stream), "the stream is still capturing");
    synchronize_host(&stream->now.clock);
    streams[stream->now.stream] = nullptr;
    sim_destroy_object(stream, "stream");
    return status;
}

unsigned cuStreamSynchronize(sl_cu_stream stream)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuStreamSynchronize, SIM_NO_CAPTURE);
    sim_check_handle(stream, "stream");
    synchronize_host(&stream->now.clock);
    return status;
}

unsigned cuStreamQuery(sl_cu_stream stream)
{
    SIM_ENTER(cuStreamQuery, SIM_NO_CAPTURE);
    sim_check_handle(stream, "stream");
    if (stream->blocked.first)
        return SL_CUDA_ERROR_NOT_READY;
    synchronize_host(&stream->now.clock);
    return 0;
}

unsigned cuStreamWaitEvent(sl_cu_stream stream, sl_cu_event event, unsigned flags)
{
    SIM_ENTER(cuStreamWaitEvent, SIM_CONTEXT);
    SIM_REQUIRE(!sim_is_stream_capturing(stream), "a capture cannot wait for work outside it");
    SIM_REQUIRE(flags == 0, "unknown flags");
    sim_check_handle(event, "event");
    SIM_REQUIRE(!is_blocked(&event->clock), "this would block a second stream if another rank failed");
    merge_clocks(&stream->now.clock, &event->clock);
    return 0;
}

unsigned cuEventCreate(sl_cu_event *event, unsigned flags)
{
    SIM_ENTER(cuEventCreate, SIM_CONTEXT);
    SIM_REQUIRE(flags < 4, "unknown flags");
    *event = sim_create_object("event", sim_get_current_device(), sizeof **event);
    return 0;
}

unsigned cuEventDestroy_v2(sl_cu_event event)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuEventDestroy_v2, SIM_CONTEXT);
    sim_destroy_object(event, "event");
    return status;
}

unsigned cuEventRecord(sl_cu_event event, sl_cu_stream stream)
{
    SIM_ENTER(cuEventRecord, SIM_CONTEXT);
    SIM_REQUIRE(!sim_is_stream_capturing(stream),
                "a replay would not record this event, and forks are not simulated");
    sim_check_handle(event, "event");
    event->clock = stream->now.clock;
    return 0;
}

unsigned cuEventSynchronize(sl_cu_event event)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuEventSynchronize, SIM_NO_CAPTURE);
    sim_check_handle(event, "event");
    synchronize_host(&event->clock);
    return status;
}

unsigned cuStreamBeginCapture_v2(sl_cu_stream stream, unsigned mode)
{
    SIM_ENTER(cuStreamBeginCapture_v2, SIM_NO_CAPTURE);
    SIM_REQUIRE(mode <= SL_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "mode %u is not simulated", mode);
    sim_check_handle(stream, "stream");
    stream->capture = sim_create_object("graph", sim_get_current_device(), sizeof(work_list));
    stream->capturing_thread = &thread_tag;
    stream->capture_invalidated = false;
    return 0;
}

unsigned cuStreamEndCapture(sl_cu_stream stream, sl_cu_graph *graph)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuStreamEndCapture, SIM_CONTEXT);
    SIM_REQUIRE(sim_is_stream_capturing(stream), "the stream is not capturing");
    *graph = stream->capture_invalidated ? nullptr : (sl_cu_graph)stream->capture;
    if (stream->capture_invalidated)
        destroy_work_list(stream->capture, "graph");
    stream->capture = nullptr;
    return status ? status : stream->capture_invalidated ? CAPTURE_INVALIDATED : 0;
}

unsigned cuGraphInstantiateWithFlags(sl_cu_executable *executable, sl_cu_graph graph,
                                     unsigned long long flags)
{
    SIM_ENTER(cuGraphInstantiateWithFlags, SIM_NO_CAPTURE);
    SIM_REQUIRE(flags == 0, "flags are not simulated");
    const work_list *original = sim_check_handle(graph, "graph");
    work_list *copy = sim_create_object("executable graph", sim_get_current_device(), sizeof *copy);
    for (const work_node *next = original->first; next; next = next->next)
        append_work(copy, &next->work);
    *executable = (sl_cu_executable)copy;
    return 0;
}

unsigned cuGraphLaunch(sl_cu_executable executable, sl_cu_stream stream)
{
    SIM_ENTER(cuGraphLaunch, SIM_CONTEXT);
    SIM_REQUIRE(!sim_is_stream_capturing(stream), "not allowed during a capture");
    const work_list *graph = sim_check_handle(executable, "executable graph");
    for (const work_node *next = graph->first; next; next = next->next)
        sim_submit(stream, &next->work);
    return 0;
}

unsigned cuGraphDestroy(sl_cu_graph graph)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuGraphDestroy, SIM_CONTEXT);
    destroy_work_list(graph, "graph");
    return status;
}

unsigned cuGraphExecDestroy(sl_cu_executable executable)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuGraphExecDestroy, SIM_CONTEXT);
    destroy_work_list(executable, "executable graph");
    return status;
}
