#include "common/platform/locale.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

typedef struct saved_locale {
    int scope;
    char name[];
} saved_locale;

/* msvcrt.dll has no per-thread locale, so there the change is process-wide until it is restored. */
void *sl_locale_set_c(void)
{
    const char *name = setlocale(LC_NUMERIC, nullptr);
    saved_locale *saved = name && strcmp(name, "C") != 0 ? malloc(sizeof *saved + strlen(name) + 1) : nullptr;
    if (!saved)
        return nullptr;
    memcpy(saved->name, name, strlen(name) + 1);
    saved->scope = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return saved;
}

void sl_locale_restore(void *previous)
{
    saved_locale *saved = previous;
    if (!saved)
        return;
    setlocale(LC_NUMERIC, saved->name);
    if (saved->scope != -1)
        _configthreadlocale(saved->scope);
    free(saved);
}
