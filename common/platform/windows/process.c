#include "common/platform/process.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "common/platform/windows/system.h"

#include <shellapi.h>

static UINT console_code_page;

static void restore_console(void)
{
    fflush(nullptr);
    SetConsoleOutputCP(console_code_page);
}

static void prepare_streams(void)
{
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    /* Unbuffered, the console would receive UTF-8 sequences byte by byte and garble them. */
    setvbuf(stdout, nullptr, _IOFBF, 1 << 16);
    setvbuf(stderr, nullptr, _IOFBF, 1 << 13);
    console_code_page = GetConsoleOutputCP();
    if (console_code_page && SetConsoleOutputCP(CP_UTF8))
        atexit(restore_console);
}

sl_status sl_process_init(int *argc, char ***argv, sl_error *err)
{
    prepare_streams();
    SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS); /* An empty drive is an error, not a dialog. */
    wchar_t **wide_argv = CommandLineToArgvW(GetCommandLineW(), argc);
    /* Never freed: the arguments last as long as the process. */
    char **utf8_argv = wide_argv ? calloc((size_t)*argc + 1, sizeof *utf8_argv) : nullptr;
    bool succeeded = utf8_argv != nullptr;
    for (int i = 0; succeeded && i < *argc; i++) {
        size_t capacity = 3 * wcslen(wide_argv[i]) + 1;
        utf8_argv[i] = malloc(capacity);
        succeeded = utf8_argv[i] && sl_convert_wide_to_utf8(wide_argv[i], utf8_argv[i], capacity);
    }
    LocalFree(wide_argv);
    *argv = utf8_argv;
    return succeeded ? SL_OK : sl_fail_memory(err);
}

unsigned long sl_process_get_id(void)
{
    return GetCurrentProcessId();
}

void sl_process_exit(int status)
{
    if (console_code_page)
        SetConsoleOutputCP(console_code_page);
    TerminateProcess(GetCurrentProcess(), (UINT)status); /* Exiting would wait for each DLL to clean up. */
    abort();
}

bool sl_get_executable_path(char *path, size_t capacity)
{
    sl_wide_path wide;
    DWORD length = GetModuleFileNameW(nullptr, wide.text, ARRAYSIZE(wide.text));
    return length && length < ARRAYSIZE(wide.text) && sl_convert_wide_to_utf8(wide.text, path, capacity);
}

bool sl_get_user_cache_directory(char *path, size_t capacity)
{
    const wchar_t *directory = _wgetenv(L"LOCALAPPDATA");
    return directory && *directory && sl_convert_wide_to_utf8(directory, path, capacity);
}

int sl_get_terminal_columns(void)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen) ? screen.dwSize.X : 0;
}

static atomic_bool interrupted, save_requested;
static _Atomic sl_signal_effect ctrl_c_effect;

static BOOL WINAPI handle_interrupt(DWORD event)
{
    if (event == CTRL_C_EVENT && ctrl_c_effect != SL_SIGNAL_STOPS) {
        atomic_store(&save_requested, ctrl_c_effect == SL_SIGNAL_SAVES);
        return TRUE;
    }
    bool was_interrupted = atomic_exchange(&interrupted, true);
    /* When its window closes, the process ends as this returns. Windows allows a few seconds first. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return !was_interrupted;
}

bool sl_install_signal_handlers(sl_signal_effect on_interrupt, sl_signal_effect)
{
    ctrl_c_effect = on_interrupt;
    SetConsoleCtrlHandler(handle_interrupt, FALSE); /* Avoids registering it twice. */
    SetConsoleCtrlHandler(handle_interrupt, TRUE);
    return false;
}

void sl_ignore_closed_pipes(void)
{
    /* Windows has no SIGPIPE. */
}

void sl_install_interrupt_handler(void)
{
    sl_install_signal_handlers(SL_SIGNAL_STOPS, SL_SIGNAL_STOPS);
}

bool sl_consume_save_request(void)
{
    return atomic_exchange(&save_requested, false);
}

bool sl_is_interrupted(void)
{
    return atomic_load(&interrupted);
}
