#include "common/platform/locale.h"

#include <locale.h>

void *sl_locale_set_c(void)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c_locale ? uselocale(c_locale) : nullptr;
}

void sl_locale_restore(void *previous)
{
    if (previous)
        freelocale(uselocale(previous));
}
