#include "common/base/print_escaped.h"

#include <stdio.h>

void sl_print_escaped_bytes(sl_bytes text)
{
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] >= ' ')
            continue;
        printf("%.*s\\x%02x", (int)(i - start), (const char *)text.data + start, text.data[i]);
        start = i + 1;
    }
    if (start < text.size)
        fwrite(text.data + start, 1, text.size - start, stdout);
}

void sl_print_escaped_string(const char *text)
{
    sl_print_escaped_bytes(sl_string_to_bytes(text));
}
