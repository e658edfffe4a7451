#include "formats/datasets/path_patterns.h"

#include <ctype.h>
#include <string.h>

const char *const sl_image_extensions[] = {"jpg",  "png",  "jpeg", "bmp",  "ppm",  "pgm",
                                           "pbm",  "pnm",  "jpe",  "jfif", "gif",  "tif",
                                           "tiff", "webp", "heic", "avif", nullptr};

bool sl_is_one_of(const char *word, size_t length, const char *words)
{
    for (const char *candidate = words;; candidate += strcspn(candidate, "|") + 1) {
        size_t matched_length = 0;
        while (matched_length < length && candidate[matched_length] && candidate[matched_length] != '|' &&
               tolower((unsigned char)word[matched_length]) == candidate[matched_length])
            matched_length++;
        if (matched_length == length && (!candidate[matched_length] || candidate[matched_length] == '|'))
            return true;
        if (!strchr(candidate, '|'))
            return false;
    }
}

size_t sl_get_directory_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash + 1 - name) : 0;
}

size_t sl_get_stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

bool sl_has_extension(const char *name, const char *extensions)
{
    const char *dot = name + sl_get_stem_length(name);
    return *dot && sl_is_one_of(dot + 1, strlen(dot + 1), extensions);
}

bool sl_is_image_name(const char *name)
{
    const char *dot = name + sl_get_stem_length(name);
    for (size_t i = 0; *dot && sl_image_extensions[i]; i++)
        if (sl_equals_ignore_case(dot + 1, sl_image_extensions[i]))
            return true;
    return false;
}

const char *sl_strip_directories(const char *name, size_t count)
{
    for (; count && strchr(name, '/'); count--)
        name = strchr(name, '/') + 1;
    return name;
}

bool sl_is_in_same_directory(const char *a, const char *b)
{
    size_t length = sl_get_directory_length(a);
    return length == sl_get_directory_length(b) && strncmp(a, b, length) == 0;
}

const char *sl_find_directory_component(const char *name, const char *words)
{
    const char *last = nullptr;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1)
        if (sl_is_one_of(name, (size_t)(slash - name), words))
            last = name;
    return last;
}

bool sl_is_split_name(const char *word, size_t length)
{
    enum { YEAR_DIGITS = 4 };
    if (length > YEAR_DIGITS && strspn(word + length - YEAR_DIGITS, "0123456789") >= YEAR_DIGITS)
        length -= YEAR_DIGITS;
    return sl_is_one_of(word, length, "train|training|trainval|val|valid|validation|dev|eval|test|testing");
}

sl_short_text sl_find_split_in_path(const char *name)
{
    sl_short_text split = {""};
    for (const char *slash; !*split.text && (slash = strchr(name, '/')); name = slash + 1)
        if (sl_is_split_name(name, (size_t)(slash - name)))
            for (size_t i = 0; name + i < slash; i++)
                split.text[i] = (char)tolower((unsigned char)name[i]);
    return split;
}

sl_status sl_normalize_listed_path(sl_path *name, const char *listed_path, sl_error *err)
{
    while (listed_path[0] == '.' && (listed_path[1] == '/' || listed_path[1] == '\\'))
        listed_path += 2;
    SL_TRY(sl_path_format(name, err, "%s", listed_path));
    for (char *slash = name->text; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return SL_OK;
}

size_t sl_find_lower_bound(const void *key, const void *items, size_t count, size_t item_size,
                           int (*compare)(const void *, const void *))
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(key, (const char *)items + middle * item_size) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
