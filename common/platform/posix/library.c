#include "common/platform/library.h"

#include <dlfcn.h>

const char sl_library_path_variable[] = "LD_LIBRARY_PATH";

sl_status sl_library_open(sl_library_names names, sl_library **library, sl_error *err)
{
    if (!names.posix)
        return sl_fail(err, SL_UNSUPPORTED, "only Windows has %s", names.windows);
    *library = dlopen(names.posix, RTLD_NOW | RTLD_LOCAL);
    return *library ? SL_OK : sl_fail(err, SL_UNSUPPORTED, "%s", dlerror());
}

sl_library_function sl_library_find_symbol(sl_library *library, const char *name)
{
    return (sl_library_function)dlsym(library, name);
}
