/* Device and pinned memory, with access history for race detection. Device addresses are synthetic and never
 * reused, so dereferencing one on the host crashes. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

enum { ALIGNMENT = 256, ADDRESS_GAP = 1 << 20, GUARD_BYTES = 64, MAX_POISON_BYTES = 1 << 20 };

typedef struct access_record {
    const char *name;
    sim_span span;
    int stream;
    uint64_t tick;
    struct access_record *next;
} access_record;

typedef struct allocation {
    sim_object object;
    sl_cu_address start;
    size_t size;
    uint8_t *bytes;          /* Followed by guard bytes. */
    access_record *accesses; /* Not yet synchronized with the host. */
} allocation;

static size_t used_bytes[SIM_MAX_DEVICES];

static const char *get_allocation_kind(bool pinned)
{
    return pinned ? "pinned allocation" : "allocation";
}

static allocation *find_allocation(sl_cu_address address, bool pinned)
{
    allocation *found = nullptr;
    while ((found = sim_find_next_object(found, get_allocation_kind(pinned))))
        if (address >= found->start && address - found->start < found->size + !pinned)
            break;
    return found;
}

bool sim_is_pinned(const void *pointer)
{
    return find_allocation((uintptr_t)pointer, true);
}

static bool is_conflicting(const sim_span *a, const sim_span *b)
{
    return (a->written || b->written) && a->start < b->start + b->bytes && b->start < a->start + a->bytes;
}

void sim_check_no_aliasing(const sim_work *work)
{
    for (int i = 0; i < SIM_MAX_SPANS; i++)
        for (int j = 0; j < i; j++)
            SIM_REQUIRE(!work->spans[i].start || !is_conflicting(&work->spans[i], &work->spans[j]),
                        "operands %d and %d of %s overlap", j, i, work->name);
}

static bool is_superset(const sim_span *a, const sim_span *b)
{
    return a->written >= b->written && a->start <= b->start && a->start + a->bytes >= b->start + b->bytes;
}

static void check_happens_before(allocation *memory, const char *name, const sim_span *span,
                                 const sim_timestamp *timestamp)
{
    for (access_record **link = &memory->accesses, *earlier; (earlier = *link);) {
        /* After a failure, results are discarded. */
        SIM_REQUIRE(timestamp->clock.ticks[earlier->stream] >= earlier->tick ||
                        !is_conflicting(span, &earlier->span) || sim_has_failed(),
                    "%s races with %s on another stream", name, earlier->name);
        if (sim_is_synchronized(earlier->stream, earlier->tick) ||
            (earlier->stream == timestamp->stream && is_superset(span, &earlier->span))) {
            *link = earlier->next;
            free(earlier);
        } else {
            link = &earlier->next;
        }
    }
    access_record *latest = sim_allocate_zeroed(sizeof *latest);
    *latest = (access_record){name, *span, timestamp->stream, timestamp->clock.ticks[timestamp->stream],
                              memory->accesses};
    memory->accesses = latest;
}

void *sim_access_span(const char *name, const sim_span *span, const sim_timestamp *timestamp)
{
    if (!span->start)
        return nullptr;
    allocation *memory = find_allocation(span->start, span->pinned);
    SIM_REQUIRE(memory, "%s uses %llx, which is in no %s", name, span->start,
                get_allocation_kind(span->pinned));
    SIM_REQUIRE(memory->object.device == sim_get_current_device(), "%s uses memory of another device", name);
    size_t offset = span->start - memory->start;
    SIM_REQUIRE(span->bytes <= memory->size - offset, "%s uses %zu bytes at %zu in an allocation of %zu",
                name, span->bytes, offset, memory->size);
    SIM_REQUIRE(!span->alignment || span->start % span->alignment == 0, "%s needs alignment to %zu bytes",
                name, span->alignment);
    if (timestamp)
        check_happens_before(memory, name, span, timestamp);
    return memory->bytes + offset;
}

static allocation *create_allocation(size_t size, bool pinned)
{
    SIM_REQUIRE(size > 0, "the size is 0");
    allocation *memory =
        sim_create_object(get_allocation_kind(pinned), sim_get_current_device(), sizeof *memory);
    memory->size = size;
    memory->bytes = malloc(size + GUARD_BYTES);
    SIM_REQUIRE(memory->bytes, "the host is out of memory");
    memset(memory->bytes, SIM_POISON, SL_MIN(size, MAX_POISON_BYTES));
    memset(memory->bytes + size, SIM_POISON, GUARD_BYTES);
    return memory;
}

/* Like the real calls, this synchronizes the device. */
static size_t free_allocation(sl_cu_address start, bool pinned)
{
    allocation *memory = find_allocation(start, pinned);
    SIM_REQUIRE(memory && memory->start == start, "%llx does not start a live %s", start,
                get_allocation_kind(pinned));
    sim_wait_for_device();
    size_t size = memory->size;
    for (size_t i = 0; i < GUARD_BYTES; i++)
        SIM_REQUIRE(memory->bytes[size + i] == SIM_POISON, "something wrote past the allocation's end");
    for (access_record *next; memory->accesses; memory->accesses = next) {
        next = memory->accesses->next;
        free(memory->accesses);
    }
    free(memory->bytes);
    sim_destroy_object(memory, get_allocation_kind(pinned));
    return size;
}

size_t sim_get_free_bytes(void)
{
    return sim_get_memory_capacity() - used_bytes[sim_get_current_device()];
}

unsigned cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    SIM_ENTER(cuMemGetInfo_v2, SIM_CONTEXT);
    *free_bytes = sim_get_free_bytes();
    *total = sim_get_memory_capacity();
    return 0;
}

unsigned cuMemAlloc_v2(sl_cu_address *address, size_t bytes)
{
    static sl_cu_address next = (sl_cu_address)1 << 54;
    SIM_ENTER(cuMemAlloc_v2, SIM_NO_CAPTURE);
    if (bytes > sim_get_free_bytes())
        return SL_CUDA_ERROR_OUT_OF_MEMORY;
    used_bytes[sim_get_current_device()] += bytes;
    *address = create_allocation(bytes, false)->start = next;
    next += SL_ROUND_UP(bytes, ALIGNMENT) + ADDRESS_GAP;
    return 0;
}

unsigned cuMemFree_v2(sl_cu_address address)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuMemFree_v2, SIM_NO_CAPTURE);
    if (address)
        used_bytes[sim_get_current_device()] -= free_allocation(address, false);
    return status;
}

unsigned cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    SIM_ENTER(cuMemHostAlloc, SIM_NO_CAPTURE);
    SIM_REQUIRE(flags < 8, "unknown flags");
    allocation *memory = create_allocation(bytes, true);
    memory->start = (uintptr_t)memory->bytes;
    *pointer = memory->bytes;
    return 0;
}

unsigned cuMemFreeHost(void *pointer)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuMemFreeHost, SIM_NO_CAPTURE);
    if (pointer)
        free_allocation((uintptr_t)pointer, true);
    return status;
}
