#include "train/report/file_names.h"

#include <string.h>

sl_status sl_report_format_numbered_path(const char *base_path, const char *tag, int number, sl_path *path,
                                         sl_error *err)
{
    const char *extension = strrchr(base_path, '.');
    return sl_path_format(path, err, "%.*s-%s-%d%s", (int)(extension - base_path), base_path, tag, number,
                          extension);
}

static bool has_numbered_file(const char *directory, const char *name, const char *tag, int number)
{
    sl_path path;
    sl_error ignored;
    return sl_report_format_numbered_path(name, tag, number, &path, &ignored) == SL_OK &&
           sl_path_join(&path, directory, path.text, &ignored) == SL_OK &&
           sl_file_get_kind(path.text) != SL_ABSENT;
}

static bool is_number_used(const char *directory, const char *tag, int number)
{
    return has_numbered_file(directory, SL_CSV_NAME, tag, number) ||
           has_numbered_file(directory, SL_PAGE_NAME, tag, number);
}

/* Binary search, since a script may have used the directory for thousands of runs. */
int sl_report_find_unused_number(const char *directory, const char *tag)
{
    int used = 0, unused = 1;
    for (; unused < 1 << 30 && is_number_used(directory, tag, unused); unused *= 2)
        used = unused;
    while (unused - used > 1) {
        int middle = used + (unused - used) / 2;
        *(is_number_used(directory, tag, middle) ? &used : &unused) = middle;
    }
    return unused;
}
