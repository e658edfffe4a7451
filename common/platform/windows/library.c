#include "common/platform/library.h"

#include "common/platform/windows/system.h"

const char sl_library_path_variable[] = "PATH";

sl_status sl_library_open(sl_library_names names, sl_library **library, sl_error *err)
{
    SetDllDirectoryW(L""); /* Never the working directory, which may be a downloaded dataset. */
    *library = (sl_library *)LoadLibraryA(names.windows);
    if (*library)
        return SL_OK;
    (void)sl_fail_windows(err, "load it", names.windows);
    return SL_UNSUPPORTED;
}

sl_library_function sl_library_find_symbol(sl_library *library, const char *name)
{
    return (sl_library_function)GetProcAddress((HMODULE)library, name);
}
