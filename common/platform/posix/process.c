#include "common/platform/process.h"

#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/platform/unicode.h"

sl_status sl_process_init(int *, char ***, sl_error *)
{
    signal(SIGXFSZ, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive returns zip entry names in this encoding. */
    return SL_OK;
}

bool sl_convert_wide_to_utf8(const wchar_t *wide, char *text, size_t capacity)
{
    return wcstombs(text, wide, capacity) < capacity;
}

unsigned long sl_process_get_id(void)
{
    return (unsigned long)getpid();
}

void sl_process_exit(int status)
{
    _exit(status);
}

bool sl_get_executable_path(char *path, size_t capacity)
{
    ssize_t length = readlink("/proc/self/exe", path, capacity);
    if (length < 0 || (size_t)length >= capacity)
        return false;
    path[length] = 0; /* NOLINT(clang-analyzer-security.ArrayBound): length < capacity. */
    return true;
}

bool sl_get_user_cache_directory(char *path, size_t capacity)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return (size_t)snprintf(path, capacity, "%s", cache) < capacity;
    return home && *home && (size_t)snprintf(path, capacity, "%s/.cache", home) < capacity;
}

int sl_get_terminal_columns(void)
{
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return 0;
    return window.ws_col ? window.ws_col : 80;
}

static atomic_bool interrupted, save_requested;

static void handle_interrupt(int)
{
    atomic_store(&interrupted, true);
}

static void handle_save_request(int)
{
    atomic_store(&save_requested, true);
}

static void install_handler(int signal_number, sl_signal_effect effect)
{
    struct sigaction action = {.sa_handler = SIG_IGN, .sa_flags = SA_RESTART};
    if (effect == SL_SIGNAL_SAVES)
        action.sa_handler = handle_save_request;
    if (effect == SL_SIGNAL_STOPS)
        action = (struct sigaction){.sa_handler = handle_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(signal_number, &action, nullptr);
}

void sl_ignore_closed_pipes(void)
{
    install_handler(SIGPIPE, SL_SIGNAL_IGNORED);
}

void sl_install_interrupt_handler(void)
{
    sl_ignore_closed_pipes();
    install_handler(SIGINT, SL_SIGNAL_STOPS);
    install_handler(SIGTERM, SL_SIGNAL_STOPS);
}

bool sl_install_signal_handlers(sl_signal_effect on_interrupt, sl_signal_effect on_hangup)
{
    sl_install_interrupt_handler();
    install_handler(SIGINT, on_interrupt);
    install_handler(SIGHUP, on_hangup);
    return true;
}

bool sl_consume_save_request(void)
{
    return atomic_exchange(&save_requested, false);
}

bool sl_is_interrupted(void)
{
    return atomic_load(&interrupted);
}
