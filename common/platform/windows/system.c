#include "common/platform/windows/system.h"

#include <string.h>
#include <wchar.h>

BOOL sl_widen_path(const char *path, sl_wide_path *wide)
{
    sl_wide_path input, full;
    const DWORD capacity = ARRAYSIZE(full.text) - 8;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, input.text, (int)capacity))
        return FALSE;
    DWORD length = GetFullPathNameW(input.text, capacity, full.text, nullptr);
    if (length >= capacity)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (length == 0 || length >= capacity)
        return FALSE;
    const wchar_t *prefix = L"\\\\?\\", *rest = full.text;
    if (wcsncmp(rest, L"\\\\?\\", 4) == 0 || wcsncmp(rest, L"\\\\.\\", 4) == 0) {
        prefix = L"";
    } else if (wcsncmp(rest, L"\\\\", 2) == 0) {
        prefix = L"\\\\?\\UNC";
        rest++;
    }
    wcscat(wcscpy(wide->text, prefix), rest);
    return TRUE;
}

bool sl_convert_wide_to_utf8(const wchar_t *wide, char *text, size_t capacity)
{
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, (int)capacity, nullptr, nullptr) > 0;
}

static sl_status classify_error(DWORD code, const char **remedy)
{
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_DIRECTORY:
        *remedy = "; check the path";
        return SL_NOT_FOUND;
    case ERROR_INVALID_NAME:
        *remedy = "; check the path: a name cannot hold any of < > : \" | ? *";
        return SL_NOT_FOUND;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
    case ERROR_DIR_NOT_EMPTY:
        *remedy = "; remove it or choose another name";
        return SL_EXISTS;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case ERROR_FILE_TOO_LARGE:
        *remedy = "; free some space or use another disk";
        return SL_IO;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        *remedy = "; check its permissions, and close any program that has it open";
        return SL_IO;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
        *remedy = "; close the program that has it open";
        return SL_IO;
    default:
        *remedy = "";
        return SL_IO;
    }
}

sl_status sl_fail_windows(sl_error *err, const char *action, const char *path)
{
    DWORD code = GetLastError();
    wchar_t wide[256];
    char reason[3 * ARRAYSIZE(wide)] = "";
    const DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    if (FormatMessageW(flags, nullptr, code, 0, wide, ARRAYSIZE(wide), nullptr))
        sl_convert_wide_to_utf8(wide, reason, sizeof reason);
    for (size_t end = strlen(reason); end && strchr(". \r\n", reason[end - 1]); end--)
        reason[end - 1] = 0;
    const char *remedy;
    sl_status status = classify_error(code, &remedy);
    return sl_fail(err, status, "%s: cannot %s: %s (error %lu)%s", path, action, reason, code, remedy);
}

BOOL sl_wait_before_retry(int *attempts)
{
    enum { MAX_ATTEMPTS = 45, STEP_MS = 10 };
    DWORD code = GetLastError();
    bool is_transient = code == ERROR_ACCESS_DENIED || code == ERROR_SHARING_VIOLATION ||
                        code == ERROR_LOCK_VIOLATION || code == ERROR_USER_MAPPED_FILE;
    if (!is_transient || *attempts == MAX_ATTEMPTS)
        return FALSE;
    Sleep(++*attempts * STEP_MS);
    return TRUE;
}
