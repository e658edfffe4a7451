/* Memcpy and memset. Until the host synchronizes with a copy, a pinned source must not be modified, and a
 * pinned destination contains poison. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

typedef struct pending_copy {
    uint8_t *pinned;
    size_t size;
    bool download;
    int stream;
    uint64_t tick;
    struct pending_copy *next;
    uint8_t bytes[];
} pending_copy;

static pending_copy *pending_copies;

static void complete_copy(pending_copy **link)
{
    pending_copy *copy = *link;
    if (copy->download)
        memcpy(copy->pinned, copy->bytes, copy->size);
    else
        SIM_REQUIRE(memcmp(copy->pinned, copy->bytes, copy->size) == 0 || sim_has_failed(),
                    "pinned memory changed before its upload was known to be complete");
    *link = copy->next;
    free(copy);
}

void sim_complete_copies(void)
{
    for (pending_copy **link = &pending_copies; *link;)
        if (sim_is_synchronized((*link)->stream, (*link)->tick))
            complete_copy(link);
        else
            link = &(*link)->next;
}

/* Two copies that share pinned memory have passed the race check, so the earlier one is complete. */
static void complete_overlapping_copies(const uint8_t *pinned, size_t size, bool is_download)
{
    for (pending_copy **link = &pending_copies, *copy; (copy = *link);)
        if ((is_download || copy->download) && (uintptr_t)pinned < (uintptr_t)copy->pinned + copy->size &&
            (uintptr_t)copy->pinned < (uintptr_t)pinned + size)
            complete_copy(link);
        else
            link = &copy->next;
}

static void add_pending_copy(uint8_t *pinned, const void *bytes, size_t size, bool is_download,
                             const sim_timestamp *timestamp)
{
    complete_overlapping_copies(pinned, size, is_download);
    pending_copy *copy = sim_allocate_zeroed(sizeof *copy + size);
    *copy = (pending_copy){
        pinned,        size, is_download, timestamp->stream, timestamp->clock.ticks[timestamp->stream],
        pending_copies};
    memcpy(copy->bytes, bytes, size);
    pending_copies = copy;
}

/* In the work items below, span 0 is device memory, and span 1 is absent if the host memory is pageable. */
static void *get_host_pointer(const sim_work *work)
{
    return *(void *const *)work->arguments;
}

static void run_upload(const sim_work *work, void *const *pointers, const sim_timestamp *timestamp)
{
    if (pointers[1])
        add_pending_copy(pointers[1], pointers[1], work->spans[0].bytes, false, timestamp);
    memcpy(pointers[0], get_host_pointer(work), work->spans[0].bytes);
}

static void run_download(const sim_work *work, void *const *pointers, const sim_timestamp *timestamp)
{
    if (pointers[1]) {
        add_pending_copy(pointers[1], pointers[0], work->spans[0].bytes, true, timestamp);
        memset(pointers[1], SIM_POISON, work->spans[0].bytes);
    } else {
        memcpy(get_host_pointer(work), pointers[0], work->spans[0].bytes);
    }
}

static void submit_host_copy(sl_cu_address device, const void *host, size_t bytes, bool to_host,
                             sl_cu_stream stream)
{
    if (!bytes)
        return;
    SIM_REQUIRE(device && host, "a null pointer");
    bool pinned = sim_is_pinned(host);
    SIM_REQUIRE(pinned || !sim_is_stream_capturing(stream), "a captured copy uses pageable memory");
    sim_work work = {.name = to_host ? "a download" : "an upload",
                     .run = to_host ? run_download : run_upload,
                     .spans = {{device, bytes, .written = !to_host},
                               {pinned ? (uintptr_t)host : 0, bytes, .written = to_host, .pinned = true}},
                     .arguments = &host,
                     .argument_bytes = sizeof host};
    sim_submit(stream, &work);
}

unsigned cuMemcpyHtoDAsync_v2(sl_cu_address to, const void *from, size_t bytes, sl_cu_stream stream)
{
    SIM_ENTER(cuMemcpyHtoDAsync_v2, SIM_CONTEXT);
    submit_host_copy(to, from, bytes, false, stream);
    return 0;
}

unsigned cuMemcpyDtoHAsync_v2(void *to, sl_cu_address from, size_t bytes, sl_cu_stream stream)
{
    SIM_ENTER(cuMemcpyDtoHAsync_v2, SIM_CONTEXT);
    submit_host_copy(from, to, bytes, true, stream);
    return 0;
}

static void run_device_copy(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    memcpy(pointers[0], pointers[1], work->spans[0].bytes);
}

unsigned cuMemcpyDtoDAsync_v2(sl_cu_address to, sl_cu_address from, size_t bytes, sl_cu_stream stream)
{
    SIM_ENTER(cuMemcpyDtoDAsync_v2, SIM_CONTEXT);
    if (!bytes)
        return 0;
    SIM_REQUIRE(to && from, "a null pointer");
    SIM_REQUIRE(to + bytes <= from || from + bytes <= to, "the source and destination overlap");
    sim_work work = {.name = "a copy", .run = run_device_copy};
    work.spans[0] = (sim_span){to, bytes, .written = true};
    work.spans[1] = (sim_span){from, bytes, .written = false};
    sim_submit(stream, &work);
    return 0;
}

static void run_memset(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    memset(pointers[0], *(const unsigned char *)work->arguments, work->spans[0].bytes);
}

unsigned cuMemsetD8Async(sl_cu_address to, unsigned char value, size_t bytes, sl_cu_stream stream)
{
    SIM_ENTER(cuMemsetD8Async, SIM_CONTEXT);
    if (!bytes)
        return 0;
    SIM_REQUIRE(to, "a null pointer");
    sim_work work = {
        "a memset", run_memset, {{to, bytes, .written = true}}, .arguments = &value, .argument_bytes = 1};
    sim_submit(stream, &work);
    return 0;
}
