/* A test double for NVIDIA's driver, NVRTC, cuBLAS, cuDNN and NCCL, with two devices. It serializes calls
 * from all threads, runs all work eagerly on the CPU, and checks that no other order that a real device
 * allows could change the results. Misuse prints "simulator: ..." and ends the process with status 70.
 *
 * SIMULATOR_FAIL_CALL=N       the Nth call fails.
 * SIMULATOR_FAIL_FROM=N       the Nth and all later calls fail.
 * SIMULATOR_MEMORY=BYTES      of each device.
 * SIMULATOR_DEVICES=N         0, 1 or 2.
 * SIMULATOR_ARCHITECTURE=75   of both devices, in place of 86 and 90.
 * SIMULATOR_SEED=N            varies the order of threads and the timings of algorithms.
 * SIMULATOR_COUNT=1           prints "calls to NAME: N" lines at exit. */
#ifndef SL_TESTS_BACKEND_CUDA_SIMULATOR_SIMULATOR_H
#define SL_TESTS_BACKEND_CUDA_SIMULATOR_SIMULATOR_H

#include <stdint.h>

#include "common/base/checked_math.h"
#include "train/backend/cuda/api.h"

#define SIM_DECLARE(result, symbol, parameters) result symbol parameters;
#define SIM_FUNCTIONS(X) SL_CUDA_FUNCTIONS(X) SL_NCCL_FUNCTIONS(X)
SIM_FUNCTIONS(SIM_DECLARE)

enum { SIM_MAX_DEVICES = 2, SIM_MAX_STREAMS = 16, SIM_MAX_SPANS = 10 };

/* calls.c */

#define SIM_CALL_ID(result, symbol, parameters) SIM_##symbol,
typedef enum sim_call { SIM_FUNCTIONS(SIM_CALL_ID) SIM_CALL_COUNT } sim_call;

/* What a call requires. Each level implies the previous ones. */
typedef enum sim_precondition {
    SIM_NO_PRECONDITION,
    SIM_DRIVER,
    SIM_CONTEXT,
    SIM_NO_CAPTURE
} sim_precondition;

/* Holds the global mutex until the end of the enclosing block. */
#define SIM_LOCK() __attribute__((cleanup(sim_unlock), unused)) int locked_ = sim_lock()
int sim_lock(void);
void sim_unlock(const int *locked);

/* Counts a call and checks its precondition. Returns the status of an injected failure, or 0. */
unsigned sim_begin_call(sim_call call, sim_precondition precondition);
#define SIM_ENTER(symbol, precondition)                                                                      \
    SIM_LOCK();                                                                                              \
    do {                                                                                                     \
        unsigned injected_ = sim_begin_call(SIM_##symbol, precondition);                                     \
        if (injected_)                                                                                       \
            return injected_;                                                                                \
    } while (0)
bool sim_has_failed(void);

_Noreturn void sim_report_misuse(const char *format, ...) SL_PRINTF(1, 2);
#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_report_misuse(__VA_ARGS__))

int64_t sim_get_env_integer(const char *name, int64_t default_value);
uint64_t sim_draw_random(void);
void *sim_allocate_zeroed(size_t bytes);

/* The common header of every handle. */
typedef struct sim_object {
    const char *kind;
    int device; /* -1 if it is device-independent. */
    struct sim_object *next;
} sim_object;

void *sim_create_object(const char *kind, int device, size_t bytes);
/* Checks that the handle is live, is of this kind and belongs to the current device. */
void *sim_check_handle(const void *handle, const char *kind);
void sim_destroy_object(void *handle, const char *kind);
/* Returns the next live object of `kind`, or the first if `after` is NULL. */
void *sim_find_next_object(const void *after, const char *kind);
void sim_check_leaks(int device);

/* devices.c */

bool sim_is_initialized(void);
/* -1 if this thread has no live context. */
int sim_get_current_device(void);
int sim_get_architecture(int device);
size_t sim_get_memory_capacity(void);

/* streams.c */

/* For each stream, the last tick that happens-before this point. */
typedef struct sim_vector_clock {
    uint64_t ticks[SIM_MAX_STREAMS];
} sim_vector_clock;

/* A work item's position in the happens-before order. */
typedef struct sim_timestamp {
    int stream;
    sim_vector_clock clock;
} sim_timestamp;

typedef struct sim_span {
    sl_cu_address start; /* 0 if absent. */
    size_t bytes, alignment;
    bool written, pinned;
} sim_span;

typedef struct sim_work {
    const char *name;
    /* `pointers` has the host address of each span. */
    void (*run)(const struct sim_work *work, void *const *pointers, const sim_timestamp *timestamp);
    sim_span spans[SIM_MAX_SPANS];
    const void *owner; /* A handle that must outlive the work, or NULL. */
    const char *owner_kind;
    const void *arguments; /* Copied by graph capture. */
    size_t argument_bytes;
    bool (*is_ready)(const struct sim_work *work); /* NULL unless it blocks on another device. */
} sim_work;

void sim_submit(sl_cu_stream stream, const sim_work *work);
/* Runs queued work that is no longer blocked. */
void sim_run_unblocked_work(void);
/* Whether the calling thread has a stream capture in progress. */
bool sim_is_thread_capturing(void);
bool sim_is_stream_capturing(sl_cu_stream stream);
void sim_invalidate_captures(void);
void sim_wait_for_device(void);
/* Whether the host has synchronized with that tick of a stream. */
bool sim_is_synchronized(int stream, uint64_t tick);

/* memory.c */

/* Validates a span and returns its host address. With a `timestamp`, also checks for races with other
 * streams. */
void *sim_access_span(const char *name, const sim_span *span, const sim_timestamp *timestamp);
/* Checks that no span that `work` writes overlaps another of its spans. */
void sim_check_no_aliasing(const sim_work *work);
bool sim_is_pinned(const void *pointer);
size_t sim_get_free_bytes(void);

/* memcpy.c */

/* After a host synchronization: delivers finished downloads, and checks that upload sources were not
 * modified. */
void sim_complete_copies(void);

/* float_formats.c */

enum { SIM_FP32_BITS = 23, SIM_TF32_BITS = 10, SIM_BF16_BITS = 7, SIM_POISON = 0xff };

size_t sim_get_type_size(unsigned type);
/* Returns floats rounded to `bits` mantissa bits. The caller frees them. */
float *sim_load_rounded(const void *from, unsigned type, size_t count, int bits);
/* to = alpha * value + beta * to, which is not read if beta is 0. */
void sim_store_scaled(void *to, unsigned type, size_t index, float value, float alpha, float beta);

#endif
