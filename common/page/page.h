/* Self-contained HTML pages, which a script renders from embedded JSON. */
#ifndef SL_PAGE_PAGE_H
#define SL_PAGE_PAGE_H

#include "common/base/json_builders.h"

/* Trusted text, which follows head.html, base.css and base.js. */
typedef struct sl_page {
    const unsigned char *html, *css, *script;
} sl_page;

/* Writes the page atomically. Its script receives `data`, whose strings are escaped. */
sl_status sl_page_write(const char *path, sl_page page, const json_t *data, sl_error *err);

#endif
