#include "common/base/string_utils.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/checked_math.h"

sl_short_text sl_format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 999.95; unit++)
        value /= 1000;
    sl_short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}

sl_short_text sl_format_duration(double seconds)
{
    sl_short_text out;
    int total_seconds = (int)fmin(seconds + 0.5, 2e9);
    if (seconds < 59.95)
        snprintf(out.text, sizeof out.text, "%.1f s", seconds);
    else if (total_seconds < 3600)
        snprintf(out.text, sizeof out.text, "%dm %02ds", total_seconds / 60, total_seconds % 60);
    else
        snprintf(out.text, sizeof out.text, "%dh %02dm", total_seconds / 3600, total_seconds / 60 % 60);
    return out;
}

static int to_ascii_lower(char character)
{
    return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
}

size_t sl_utf8_get_char_length(const char *text)
{
    size_t length = 1;
    while ((text[length] & 0xc0) == 0x80)
        length++;
    return length;
}

bool sl_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool sl_equals_ignore_case(const char *a, const char *b)
{
    while (*a && to_ascii_lower(*a) == to_ascii_lower(*b))
        a++, b++;
    return to_ascii_lower(*a) == to_ascii_lower(*b);
}

bool sl_ends_with_ignore_case(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return suffix_length <= length && sl_equals_ignore_case(text + length - suffix_length, suffix);
}

bool sl_parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno;
}

bool sl_parse_dimensions(const char *text, int64_t *width, int64_t *height)
{
    char width_text[24] = "";
    size_t length = strcspn(text, "xX");
    if (!text[length] || length >= sizeof width_text)
        return false;
    memcpy(width_text, text, length);
    return sl_parse_integer(width_text, width) && sl_parse_integer(text + length + 1, height) && *width > 0 &&
           *height > 0;
}

bool sl_parse_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    if (!isdigit((unsigned char)*text) ||
        to_ascii_lower(text[1]) == 'x') /* strtod() would accept hexadecimal. */
        return false;
    char *unit;
    double value = strtod(text, &unit);
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, to_ascii_lower(*unit)) : nullptr;
    if (prefix) {
        bool binary = to_ascii_lower(unit[1]) == 'i';
        value *= pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + binary;
    }
    unit += to_ascii_lower(*unit) == 'b';
    if (*unit || value >= 0x1p62)
        return false;
    *bytes = (uint64_t)llround(value);
    return true;
}

enum { MAX_WORD_LENGTH = 64 };

/* Damerau-Levenshtein distance: insertions, deletions, substitutions and adjacent transpositions each cost
 * 1. */
static int compute_edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int best = i + j;
            if (i && j) {
                best = SL_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best =
                    SL_MIN(best, cost[i - 1][j - 1] + (to_ascii_lower(a[i - 1]) != to_ascii_lower(b[j - 1])));
            }
            if (i > 1 && j > 1 && to_ascii_lower(a[i - 1]) == to_ascii_lower(b[j - 2]) &&
                to_ascii_lower(a[i - 2]) == to_ascii_lower(b[j - 1]))
                best = SL_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void sl_suggester_add_candidate(sl_suggester *suggester, const char *candidate)
{
    size_t input_length = strlen(suggester->input), candidate_length = strlen(candidate);
    if (input_length > MAX_WORD_LENGTH || candidate_length > MAX_WORD_LENGTH)
        return;
    int distance =
        compute_edit_distance(suggester->input, (int)input_length, candidate, (int)candidate_length);
    bool is_prefix = input_length >= 4 && strncmp(candidate, suggester->input, input_length) == 0;
    bool is_close = is_prefix || distance <= SL_MAX(1, (int)input_length / 3);
    if (is_close && (!suggester->best_match || distance < suggester->distance)) {
        suggester->best_match = candidate;
        suggester->distance = distance;
    }
}

sl_short_text sl_suggester_format_hint(const sl_suggester *suggester)
{
    sl_short_text out = {""};
    if (suggester->best_match)
        snprintf(out.text, sizeof out.text, "; did you mean '%s'?", suggester->best_match);
    return out;
}
