/* Shared by every entry point: call counting, fault injection, and the registry of live handles. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "common/platform/thread.h"
#include "tests/unit/train/backend/cuda/simulator/simulator.h"

#define NAME(result, symbol, parameters) #symbol,
static const char *const call_names[] = {SIM_FUNCTIONS(NAME)};

static long long call_counts[SIM_CALL_COUNT], total_calls;
static const char *current_call = "";
static bool failed;
static sim_object *objects;
static sl_mutex lock = SL_MUTEX_INIT;

int sim_lock(void)
{
    sl_mutex_lock(&lock);
    return 1;
}

void sim_unlock(const int *)
{
    sl_mutex_unlock(&lock);
}

void sim_report_misuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "simulator: %s: ", current_call);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    fflush(nullptr);
    _Exit(70);
}

int64_t sim_get_env_integer(const char *name, int64_t default_value)
{
    const char *value = getenv(name);
    return value && *value ? strtoll(value, nullptr, 10) : default_value;
}

uint64_t sim_draw_random(void)
{
    static sl_random random;
    if (!random.counter)
        random.key = (uint64_t)sim_get_env_integer("SIMULATOR_SEED", 0);
    return sl_random_next_bits(&random);
}

void *sim_allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, SL_MAX(bytes, 1));
    SIM_REQUIRE(memory, "the host is out of memory");
    return memory;
}

/* Each library's status for an internal error. */
static unsigned get_failure_status(sim_call call)
{
    static const struct {
        const char *prefix;
        unsigned status;
    } libraries[] = {{"nvrtc", 11}, {"cublas", 14}, {"cudnn", 4000}, {"nccl", 3}};
    for (size_t i = 0; i < SL_COUNT(libraries); i++)
        if (strncmp(call_names[call], libraries[i].prefix, strlen(libraries[i].prefix)) == 0)
            return libraries[i].status;
    return 999;
}

unsigned sim_begin_call(sim_call call, sim_precondition precondition)
{
    static int64_t fail_index, fail_from_index;
    if (!total_calls) {
        fail_index = sim_get_env_integer("SIMULATOR_FAIL_CALL", 0);
        fail_from_index = sim_get_env_integer("SIMULATOR_FAIL_FROM", INT64_MAX);
    }
    current_call = call_names[call];
    call_counts[call]++;
    total_calls++;
    SIM_REQUIRE(precondition < SIM_DRIVER || sim_is_initialized(), "cuInit has not succeeded");
    SIM_REQUIRE(precondition < SIM_CONTEXT || sim_get_current_device() >= 0, "this thread has no context");
    SIM_REQUIRE(precondition < SIM_NO_CAPTURE || !sim_is_thread_capturing(), "not allowed during a capture");
    if (total_calls != fail_index && total_calls < fail_from_index)
        return 0;
    if (!failed)
        fprintf(stderr, "planned failure of %s\n", current_call);
    failed = true;
    sim_invalidate_captures();
    return get_failure_status(call);
}

bool sim_has_failed(void)
{
    return failed;
}

void *sim_create_object(const char *kind, int device, size_t bytes)
{
    sim_object *object = sim_allocate_zeroed(bytes);
    *object = (sim_object){kind, device, objects};
    return objects = object;
}

static sim_object **find_link(const void *handle, const char *kind)
{
    sim_object **link = &objects;
    while (*link && *link != handle)
        link = &(*link)->next;
    SIM_REQUIRE(*link && strcmp((*link)->kind, kind) == 0, "%p is no live %s", handle, kind);
    SIM_REQUIRE((*link)->device < 0 || (*link)->device == sim_get_current_device(),
                "the %s is of device %d, but the context is of device %d", kind, (*link)->device,
                sim_get_current_device());
    return link;
}

void *sim_check_handle(const void *handle, const char *kind)
{
    return *find_link(handle, kind);
}

void sim_destroy_object(void *handle, const char *kind)
{
    sim_object **link = find_link(handle, kind);
    *link = (*link)->next;
    free(handle);
}

void *sim_find_next_object(const void *after, const char *kind)
{
    sim_object *object = after ? ((const sim_object *)after)->next : objects;
    while (object && strcmp(object->kind, kind) != 0)
        object = object->next;
    return object;
}

void sim_check_leaks(int device)
{
    for (const sim_object *object = objects; object; object = object->next)
        SIM_REQUIRE(object->device != device, "a leaked %s", object->kind);
}

__attribute__((destructor)) static void report_at_exit(void)
{
    current_call = "at exit";
    for (int call = 0; call < SIM_CALL_COUNT && sim_get_env_integer("SIMULATOR_COUNT", 0); call++)
        fprintf(stderr, "calls to %s: %lld\n", call_names[call], call_counts[call]);
    fflush(stderr);
    for (int device = -1; device < SIM_MAX_DEVICES; device++)
        sim_check_leaks(device);
}
