/* Isolates number parsing and formatting from the host program's locale, which may use a decimal comma. */
#ifndef SL_PLATFORM_LOCALE_H
#define SL_PLATFORM_LOCALE_H

/* Sets this thread's locale to "C", until the result is passed to sl_locale_restore(). */
void *sl_locale_set_c(void);
void sl_locale_restore(void *previous);

#endif
