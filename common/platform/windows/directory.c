/* Directory and path operations on Windows. */
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "common/platform/file.h"
#include "common/platform/file_system_sync.h"
#include "common/platform/windows/system.h"

static bool has_attribute(const sl_wide_path *path, DWORD attribute_mask)
{
    DWORD attributes = GetFileAttributesW(path->text);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & attribute_mask;
}

static sl_file_kind get_kind_from_attributes(DWORD attributes)
{
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return SL_ABSENT;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? SL_DIRECTORY : SL_FILE;
}

sl_file_kind sl_file_get_kind(const char *path)
{
    sl_wide_path wide;
    return sl_widen_path(path, &wide) ? get_kind_from_attributes(GetFileAttributesW(wide.text)) : SL_ABSENT;
}

bool sl_is_link(const char *path)
{
    sl_wide_path wide;
    if (!sl_widen_path(path, &wide) || !has_attribute(&wide, FILE_ATTRIBUTE_REPARSE_POINT))
        return false;
    /* OneDrive directories are reparse points too, but they are not links. */
    WIN32_FIND_DATAW find_data;
    HANDLE search = FindFirstFileW(wide.text, &find_data);
    if (search == INVALID_HANDLE_VALUE)
        return true;
    FindClose(search);
    return IsReparseTagNameSurrogate(find_data.dwReserved0);
}

sl_file_stamp sl_file_get_stamp(const char *path)
{
    sl_wide_path wide;
    if (!sl_widen_path(path, &wide))
        return (sl_file_stamp){0};
    /* A query by name would describe a link, not its target. */
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle = CreateFileW(wide.text, FILE_READ_ATTRIBUTES, sharing, nullptr, OPEN_EXISTING, 0, nullptr);
    if (handle == INVALID_HANDLE_VALUE)
        return (sl_file_stamp){0};
    BY_HANDLE_FILE_INFORMATION file_info;
    sl_file_stamp stamp = {0};
    if (GetFileInformationByHandle(handle, &file_info)) {
        stamp.size = (uint64_t)file_info.nFileSizeHigh << 32 | file_info.nFileSizeLow;
        stamp.modified_time = (uint64_t)file_info.ftLastWriteTime.dwHighDateTime << 32 |
                              file_info.ftLastWriteTime.dwLowDateTime;
    }
    CloseHandle(handle);
    return stamp;
}

uint64_t sl_get_free_space(const char *directory)
{
    sl_wide_path wide;
    if (!sl_widen_path(directory, &wide))
        return UINT64_MAX;
    if (wide.text[wcslen(wide.text) - 1] != L'\\')
        wcscat(wide.text, L"\\"); /* A network path needs it. */
    ULARGE_INTEGER available;
    return GetDiskFreeSpaceExW(wide.text, &available, nullptr, nullptr) ? available.QuadPart : UINT64_MAX;
}

sl_status sl_create_hard_link(const char *existing, const char *name, sl_error *err)
{
    sl_wide_path source, target;
    if (sl_widen_path(existing, &source) && sl_widen_path(name, &target) &&
        CreateHardLinkW(target.text, source.text, nullptr))
        return SL_OK;
    return sl_fail_windows(err, "create the link", name);
}

sl_status sl_rename(const char *from, const char *to, sl_error *err)
{
    sl_wide_path source, target;
    if (!sl_widen_path(from, &source) || !sl_widen_path(to, &target))
        return sl_fail_windows(err, "move into place", to);
    bool both_are_files = !has_attribute(&source, FILE_ATTRIBUTE_DIRECTORY) &&
                          !has_attribute(&target, FILE_ATTRIBUTE_DIRECTORY);
    DWORD flags = MOVEFILE_WRITE_THROUGH | (both_are_files ? MOVEFILE_REPLACE_EXISTING : 0);
    for (int attempts = 0; !MoveFileExW(source.text, target.text, flags);)
        if (!sl_wait_before_retry(&attempts))
            return sl_fail_windows(err, "move into place", to);
    return SL_OK;
}

sl_status sl_remove(const char *path, sl_error *err)
{
    enum { MAX_NOT_EMPTY_RETRIES = 10 };
    sl_wide_path wide;
    if (!sl_widen_path(path, &wide))
        return sl_fail_windows(err, "remove", path);
    bool directory = has_attribute(&wide, FILE_ATTRIBUTE_DIRECTORY);
    if (has_attribute(&wide, FILE_ATTRIBUTE_READONLY))
        SetFileAttributesW(wide.text, FILE_ATTRIBUTE_NORMAL);
    for (int attempts = 0; !(directory ? RemoveDirectoryW(wide.text) : DeleteFileW(wide.text));) {
        DWORD code = GetLastError();
        if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND)
            break;
        /* A deleted file keeps its name until the last handle closes. */
        if (code == ERROR_DIR_NOT_EMPTY && attempts < MAX_NOT_EMPTY_RETRIES)
            SetLastError(ERROR_SHARING_VIOLATION);
        if (!sl_wait_before_retry(&attempts))
            return sl_fail_windows(err, "remove", path);
    }
    return SL_OK;
}

sl_status sl_directory_create(const char *path, sl_error *err)
{
    sl_wide_path wide;
    if (sl_widen_path(path, &wide) && CreateDirectoryW(wide.text, nullptr))
        return SL_OK;
    return sl_fail_windows(err, "create the directory", path);
}

sl_status sl_directory_sync(const char *path, sl_error *err)
{
    (void)path, (void)err; /* Windows has no such call; renames write through instead. */
    return SL_OK;
}

sl_status sl_disk_sync(const char *directory, sl_error *err)
{
    return sl_fail(err, SL_UNSUPPORTED, "%s: Windows lets only administrators sync a whole disk", directory);
}

static HANDLE start_listing(const char *path, WIN32_FIND_DATAW *find_data)
{
    sl_wide_path pattern;
    if (!sl_widen_path(path, &pattern))
        return INVALID_HANDLE_VALUE;
    wcscat(pattern.text, pattern.text[wcslen(pattern.text) - 1] == L'\\' ? L"*" : L"\\*");
    return FindFirstFileExW(pattern.text, FindExInfoBasic, find_data, FindExSearchNameMatch, nullptr,
                            FIND_FIRST_EX_LARGE_FETCH);
}

sl_status sl_directory_visit(const char *path, sl_status (*visit)(void *, sl_directory_entry, sl_error *),
                             void *context, sl_error *err)
{
    WIN32_FIND_DATAW find_data;
    HANDLE search = start_listing(path, &find_data);
    if (search == INVALID_HANDLE_VALUE) {
        /* Only an empty drive has no entries at all. */
        bool is_empty = GetLastError() == ERROR_FILE_NOT_FOUND;
        sl_status status = sl_fail_windows(err, "list", path);
        return is_empty && sl_file_get_kind(path) == SL_DIRECTORY ? SL_OK : status;
    }
    sl_status status = SL_OK;
    do {
        char name[3 * MAX_PATH];
        if (!sl_convert_wide_to_utf8(find_data.cFileName, name, sizeof name))
            status = sl_fail_windows(err, "list", path);
        else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            status =
                visit(context,
                      (sl_directory_entry){name, get_kind_from_attributes(find_data.dwFileAttributes)}, err);
    } while (status == SL_OK && FindNextFileW(search, &find_data));
    if (status == SL_OK && GetLastError() != ERROR_NO_MORE_FILES)
        status = sl_fail_windows(err, "list", path);
    FindClose(search);
    return status;
}

sl_status sl_get_absolute_path(const char *path, char *absolute, size_t capacity, sl_error *err)
{
    sl_wide_path wide;
    if (!sl_widen_path(path, &wide) || GetFileAttributesW(wide.text) == INVALID_FILE_ATTRIBUTES)
        return sl_fail_windows(err, "find", path);
    wchar_t *unprefixed = wide.text;
    if (wcsncmp(unprefixed, L"\\\\?\\UNC\\", 8) == 0)
        *(unprefixed += 6) = L'\\';
    else if (unprefixed[5] == L':')
        unprefixed += 4;
    for (wchar_t *slash = unprefixed; (slash = wcschr(slash, L'\\'));)
        *slash = L'/';
    return sl_convert_wide_to_utf8(unprefixed, absolute, capacity) ? SL_OK
                                                                   : sl_fail_windows(err, "find", path);
}

sl_status sl_get_native_path(const char *path, char *native, size_t capacity, sl_error *err)
{
    sl_wide_path wide;
    if (sl_widen_path(path, &wide) && sl_convert_wide_to_utf8(wide.text, native, capacity))
        return SL_OK;
    return sl_fail_windows(err, "find", path);
}
