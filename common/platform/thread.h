/* Threads, mutexes and condition variables. Mutexes and condition variables need no destruction. */
#ifndef SL_PLATFORM_THREAD_H
#define SL_PLATFORM_THREAD_H

#include "common/platform/status.h"

typedef struct sl_thread sl_thread;

#ifdef _WIN32
typedef struct sl_mutex {
    void *state;
} sl_mutex;
typedef struct sl_condition {
    void *state;
} sl_condition;
#define SL_MUTEX_INIT {0}
#define SL_CONDITION_INIT {0}
#else
#include <pthread.h>
typedef pthread_mutex_t sl_mutex;
typedef pthread_cond_t sl_condition;
#define SL_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define SL_CONDITION_INIT PTHREAD_COND_INITIALIZER
#endif

sl_status sl_thread_start(void (*run)(void *context), void *context, sl_thread **thread, sl_error *err);
/* Waits for the thread and frees it. `thread` may be NULL. */
void sl_thread_join(sl_thread *thread);
void sl_thread_yield(void);
/* Accurate to about a millisecond. May return early. */
void sl_thread_sleep(double seconds);

void sl_mutex_lock(sl_mutex *mutex);
void sl_mutex_unlock(sl_mutex *mutex);

/* May wake spuriously, so call it in a loop. */
void sl_condition_wait(sl_condition *condition, sl_mutex *mutex);
void sl_condition_wait_for(sl_condition *condition, sl_mutex *mutex, double seconds);
void sl_condition_signal(sl_condition *condition);
void sl_condition_broadcast(sl_condition *condition);

#endif
