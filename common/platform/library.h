/* Run-time loading of shared libraries: dlopen() and LoadLibrary(). */
#ifndef SL_PLATFORM_LIBRARY_H
#define SL_PLATFORM_LIBRARY_H

#include "common/platform/status.h"

typedef struct sl_library sl_library;
typedef void (*sl_library_function)(void);

typedef struct sl_library_names {
    const char *posix, *windows; /* `posix` is NULL for a Windows-only library. */
} sl_library_names;

/* Uses the system's library search path. The library is never unloaded. */
sl_status sl_library_open(sl_library_names names, sl_library **library, sl_error *err);
/* NULL if the symbol is missing. */
sl_library_function sl_library_find_symbol(sl_library *library, const char *name);

/* The environment variable that extends the search path. */
extern const char sl_library_path_variable[];

#endif
