#include "common/page/page.h"

#include <string.h>

#include "common/base/files.h"

static const unsigned char head[] = {
#embed "common/page/head.html" suffix(, )
    0};
static const unsigned char base_css[] = {
#embed "common/page/base.css" suffix(, )
    0};
static const unsigned char base_js[] = {
#embed "common/page/base.js" suffix(, )
    0};

/* Escapes '<', so that no text can close the script element that holds the JSON, or change how it is
 * parsed. */
static int append_escaped_json(const char *text, size_t size, void *page)
{
    sl_error ignored;
    for (const char *end = text + size, *bracket; text < end; text = bracket + 1) {
        bracket = memchr(text, '<', (size_t)(end - text));
        if (sl_buffer_append(page, text, (size_t)((bracket ? bracket : end) - text), &ignored) != SL_OK)
            return -1;
        if (!bracket)
            break;
        if (sl_buffer_printf(page, &ignored, "\\u003c") != SL_OK)
            return -1;
    }
    return 0;
}

static sl_status render_page(sl_page page, const json_t *data, sl_buffer *text, sl_error *err)
{
    SL_TRY(sl_buffer_printf(text, err,
                            "%s<style>\n%s%s</style>\n%s<script id=\"data\" type=\"application/json\">", head,
                            base_css, page.css, page.html));
    if (json_dump_callback(data, append_escaped_json, text, JSON_COMPACT | JSON_REAL_PRECISION(5)) != 0)
        return sl_fail_memory(err);
    return sl_buffer_printf(text, err, "</script>\n<script>\n%s\n%s</script>\n</html>\n", base_js,
                            page.script);
}

sl_status sl_page_write(const char *path, sl_page page, const json_t *data, sl_error *err)
{
    sl_buffer text = {0};
    sl_status status = render_page(page, data, &text, err);
    if (status == SL_OK)
        status = sl_write_file(path, sl_buffer_get_bytes(&text), err);
    sl_buffer_free(&text);
    return status;
}
