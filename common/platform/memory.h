/* Page allocation directly from the OS, for large blocks. */
#ifndef SL_PLATFORM_MEMORY_H
#define SL_PLATFORM_MEMORY_H

#include <stddef.h>

/* Zeroed and page-aligned, or NULL. Pages cost memory only once they are touched. */
void *sl_pages_alloc(size_t bytes);
/* `pages` may be NULL. */
void sl_pages_free(void *pages, size_t bytes);

#endif
