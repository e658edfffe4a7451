#include "common/platform/thread.h"

#include <stdlib.h>

#include "common/platform/windows/system.h"

#include <process.h>

static_assert(sizeof(sl_mutex) == sizeof(SRWLOCK) && sizeof(sl_condition) == sizeof(CONDITION_VARIABLE),
              "thread.h mirrors these types to avoid including windows.h");

struct sl_thread {
    HANDLE handle;
    void (*run)(void *context);
    void *context;
};

static unsigned __stdcall run_thread(void *context)
{
    sl_thread *thread = context;
    thread->run(thread->context);
    return 0;
}

sl_status sl_thread_start(void (*run)(void *context), void *context, sl_thread **thread, sl_error *err)
{
    enum { STACK_BYTES = 8 << 20 }; /* As on Linux, whatever the host program was linked with. */
    sl_thread *new_thread = malloc(sizeof *new_thread);
    if (!new_thread)
        return sl_fail_memory(err);
    *new_thread = (sl_thread){.run = run, .context = context};
    uintptr_t started = _beginthreadex(nullptr, STACK_BYTES, run_thread, new_thread,
                                       STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
    if (!started) {
        free(new_thread);
        return sl_fail(err, SL_NO_MEMORY, "cannot start a thread; use fewer --threads");
    }
    new_thread->handle =
        (HANDLE)started; // NOLINT(performance-no-int-to-ptr): that is how it returns a handle.
    *thread = new_thread;
    return SL_OK;
}

void sl_thread_join(sl_thread *thread)
{
    if (!thread)
        return;
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    free(thread);
}

void sl_thread_yield(void)
{
    SwitchToThread();
}

static DWORD convert_to_milliseconds(double seconds)
{
    return (DWORD)(seconds * 1e3) + 1;
}

/* Sleep() takes up to 16 ms. Windows 10 has had finer timers since 2018. */
void sl_thread_sleep(double seconds)
{
    enum { HIGH_RESOLUTION = 2 };
    LARGE_INTEGER due = {.QuadPart = -(LONGLONG)(seconds * 1e7)};
    HANDLE timer = CreateWaitableTimerExW(nullptr, nullptr, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(convert_to_milliseconds(seconds));
    if (timer)
        CloseHandle(timer);
}

void sl_mutex_lock(sl_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void sl_mutex_unlock(sl_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void sl_condition_wait(sl_condition *condition, sl_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void sl_condition_wait_for(sl_condition *condition, sl_mutex *mutex, double seconds)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                              convert_to_milliseconds(seconds), 0);
}

void sl_condition_signal(sl_condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void sl_condition_broadcast(sl_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}
