#include "common/platform/thread.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct sl_thread {
    pthread_t handle;
    void (*run)(void *context);
    void *context;
};

static void *run_thread(void *context)
{
    sl_thread *thread = context;
    thread->run(thread->context);
    return nullptr;
}

sl_status sl_thread_start(void (*run)(void *context), void *context, sl_thread **thread, sl_error *err)
{
    sl_thread *new_thread = malloc(sizeof *new_thread);
    if (!new_thread)
        return sl_fail_memory(err);
    *new_thread = (sl_thread){.run = run, .context = context};
    int code = pthread_create(&new_thread->handle, nullptr, run_thread, new_thread);
    if (code) {
        free(new_thread);
        return sl_fail(err, SL_NO_MEMORY, "cannot start a thread: %s; use fewer --threads", strerror(code));
    }
    *thread = new_thread;
    return SL_OK;
}

void sl_thread_join(sl_thread *thread)
{
    if (thread)
        pthread_join(thread->handle, nullptr);
    free(thread);
}

void sl_thread_yield(void)
{
    sched_yield();
}

static struct timespec add_seconds(struct timespec start, double seconds)
{
    const long long billion = 1000000000;
    long long nanoseconds = start.tv_nsec + (long long)(seconds * 1e9);
    return (struct timespec){.tv_sec = start.tv_sec + nanoseconds / billion,
                             .tv_nsec = nanoseconds % billion};
}

void sl_thread_sleep(double seconds)
{
    struct timespec duration = add_seconds((struct timespec){0}, seconds);
    nanosleep(&duration, nullptr);
}

void sl_mutex_lock(sl_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

void sl_mutex_unlock(sl_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void sl_condition_wait(sl_condition *condition, sl_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

void sl_condition_wait_for(sl_condition *condition, sl_mutex *mutex, double seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec deadline = add_seconds(now, seconds);
    pthread_cond_timedwait(condition, mutex, &deadline);
}

void sl_condition_signal(sl_condition *condition)
{
    pthread_cond_signal(condition);
}

void sl_condition_broadcast(sl_condition *condition)
{
    pthread_cond_broadcast(condition);
}
