#include "train/report/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/string_utils.h"
#include "common/base/utf8.h"

enum { MAX_FIELDS = 1024, NO_COLUMN = -1 };

static sl_status print_name(const char *name, sl_buffer *text, sl_error *err)
{
    if (!strpbrk(name, ",\" "))
        return sl_buffer_printf(text, err, "%s", name);
    SL_TRY(sl_buffer_printf(text, err, "\""));
    for (; *name; name++)
        SL_TRY(sl_buffer_printf(text, err, *name == '"' ? "\"%c" : "%c", *name));
    return sl_buffer_printf(text, err, "\"");
}

static sl_status end_field(const sl_metrics *metrics, size_t column, sl_buffer *text, sl_error *err)
{
    return sl_buffer_append(text, column + 1 < metrics->column_count ? "," : "\n", 1, err);
}

sl_status sl_csv_print(const sl_metrics *metrics, size_t first, sl_buffer *text, sl_error *err)
{
    for (size_t column = 0; first == 0 && column < metrics->column_count; column++) {
        SL_TRY(print_name(metrics->columns[column].name, text, err));
        SL_TRY(end_field(metrics, column, text, err));
    }
    for (size_t row = first; row < metrics->row_count; row++) {
        for (size_t column = 0; column < metrics->column_count; column++) {
            double value = sl_metrics_get_row(metrics, row)[column];
            if (isfinite(value))
                SL_TRY(sl_buffer_printf(text, err, "%.*g", column == SL_METRIC_ITERATION ? 10 : 6, value));
            SL_TRY(end_field(metrics, column, text, err));
        }
    }
    return SL_OK;
}

typedef struct csv_parser {
    char *cursor;
    char separator;
    char *fields[MAX_FIELDS]; /* Of the latest line. */
    size_t count;
    int columns[MAX_FIELDS]; /* The table column of each field. */
    size_t iteration_field;
    bool lossless;
} csv_parser;

/* Unquotes the next field in place, and returns the character that ended it. */
static char split_field(csv_parser *p)
{
    char *dst = p->cursor;
    for (bool quoted = false; *p->cursor; p->cursor++) {
        if (!quoted && (*p->cursor == p->separator || *p->cursor == '\r' || *p->cursor == '\n'))
            break;
        if (*p->cursor != '"')
            *dst++ = *p->cursor;
        else if (quoted && p->cursor[1] == '"')
            *dst++ = *p->cursor++;
        else
            quoted = !quoted;
    }
    char end = *p->cursor;
    p->cursor += end != 0;
    *dst = 0;
    return end;
}

static void split_line(csv_parser *p)
{
    p->count = 0;
    do {
        if (p->count < MAX_FIELDS)
            p->fields[p->count++] = p->cursor;
        else
            p->lossless = false;
    } while (split_field(p) == p->separator);
}

static bool read_header(csv_parser *p, const sl_metrics *metrics)
{
    split_line(p);
    p->iteration_field = MAX_FIELDS;
    for (size_t field = 0; field < MAX_FIELDS; field++)
        p->columns[field] = NO_COLUMN;
    for (size_t column = 0; column < metrics->column_count; column++) {
        for (size_t field = 0; field < p->count; field++) {
            if (p->columns[field] != NO_COLUMN ||
                strcmp(p->fields[field], metrics->columns[column].name) != 0)
                continue;
            p->columns[field] = (int)column;
            p->iteration_field = column == SL_METRIC_ITERATION ? field : p->iteration_field;
            break;
        }
    }
    return p->iteration_field < MAX_FIELDS;
}

static bool read_number(char *text, double *cell)
{
    char *comma = strchr(text, ','), *end;
    if (comma)
        *comma = '.';
    double value = strtod(text, &end);
    if (*end || !isfinite(value))
        return false;
    *cell = value;
    return true;
}

static sl_status read_row(csv_parser *p, int last_iteration, sl_metrics *metrics, sl_error *err)
{
    split_line(p);
    int64_t iteration;
    double *row = nullptr;
    if (p->iteration_field < p->count && sl_parse_integer(p->fields[p->iteration_field], &iteration) &&
        iteration >= 0 && iteration <= last_iteration)
        SL_TRY(sl_metrics_open_row(metrics, (int)iteration, &row, err));
    for (size_t i = 0; i < p->count; i++)
        if (*p->fields[i])
            p->lossless &=
                row && p->columns[i] != NO_COLUMN && read_number(p->fields[i], &row[p->columns[i]]);
    return SL_OK;
}

static int compare_iterations(const void *left, const void *right)
{
    const double *a = left, *b = right;
    return (a[SL_METRIC_ITERATION] > b[SL_METRIC_ITERATION]) -
           (a[SL_METRIC_ITERATION] < b[SL_METRIC_ITERATION]);
}

/* Returns false if it dropped a duplicate iteration. */
static bool sort_rows(sl_metrics *metrics)
{
    size_t bytes = metrics->column_count * sizeof *metrics->cells, count = metrics->row_count;
    if (!count)
        return true;
    qsort(metrics->cells, count, bytes, compare_iterations);
    metrics->row_count = 1;
    for (size_t row = 1; row < count; row++)
        if (compare_iterations(sl_metrics_get_row(metrics, metrics->row_count - 1),
                               sl_metrics_get_row(metrics, row)))
            memmove(sl_metrics_get_row(metrics, metrics->row_count++), sl_metrics_get_row(metrics, row),
                    bytes);
    return metrics->row_count == count;
}

sl_status sl_csv_parse(char *text, int last_iteration, sl_metrics *metrics, bool *lossless, sl_error *err)
{
    text += sl_get_byte_order_mark_size((sl_bytes){(const uint8_t *)text, strlen(text)});
    csv_parser p = {.cursor = text, .separator = text[strcspn(text, ",;\t")], .lossless = true};
    if (!p.separator || !read_header(&p, metrics))
        return sl_fail(err, SL_INVALID, "it has no column 'iteration'; save it as CSV in UTF-8");
    sl_status status = SL_OK;
    while (*p.cursor && status == SL_OK)
        status = read_row(&p, last_iteration, metrics, err);
    *lossless = sort_rows(metrics) && p.lossless;
    return status;
}
