/* String comparison, parsing and formatting of numbers, and spelling suggestions. */
#ifndef SL_BASE_STRING_UTILS_H
#define SL_BASE_STRING_UTILS_H

#include <stddef.h>
#include <stdint.h>

/* Returned by value, so `sl_format_size(n).text` can be passed directly to printf. */
typedef struct sl_short_text {
    char text[96];
} sl_short_text;

sl_short_text sl_format_size(uint64_t bytes);     /* "1.5 GB" */
sl_short_text sl_format_duration(double seconds); /* "4.2 s", "3m 05s", "1h 12m" */

/* The length in bytes of the first UTF-8 character of a non-empty `text`. */
size_t sl_utf8_get_char_length(const char *text);

bool sl_starts_with(const char *text, const char *prefix);

/* These ignore the case of ASCII letters. */
bool sl_equals_ignore_case(const char *a, const char *b);
bool sl_ends_with_ignore_case(const char *text, const char *suffix);

/* All of `text` must be the number. */
bool sl_parse_integer(const char *text, int64_t *value);
/* "4096", "2GB", "1.5 GiB", "500m". K, M, G and T are powers of 1000, Ki to Ti of 1024. */
bool sl_parse_size(const char *text, uint64_t *bytes);
/* "640x480". Both must be positive. */
bool sl_parse_dimensions(const char *text, int64_t *width, int64_t *height);

/* Finds the candidate with the smallest edit distance from a mistyped word: `sl_suggester suggester = {.input
 * = word};`, then add each candidate. */
typedef struct sl_suggester {
    const char *input, *best_match;
    int distance;
} sl_suggester;

void sl_suggester_add_candidate(sl_suggester *suggester, const char *candidate);
/* "; did you mean 'x'?", or "" if no candidate was close. */
sl_short_text sl_suggester_format_hint(const sl_suggester *suggester);

#endif
