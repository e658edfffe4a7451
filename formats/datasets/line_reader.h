/* Line-by-line reader for text files. */
#ifndef SL_DATASETS_LINE_READER_H
#define SL_DATASETS_LINE_READER_H

#include "formats/datasets/decompress.h"

#define SL_BLANKS " \t"

typedef struct sl_line {
    char *text; /* Never empty, and trimmed of whitespace. The visitor may modify it. */
    const sl_source_file *file;
    uint64_t number;
    bool indented;
} sl_line;

/* Visits each line that is not blank, until a visit fails or returns SL_END. */
typedef sl_status sl_line_visitor(void *context, sl_line *line, sl_error *err);
sl_status sl_lines_visit(const sl_source_file *file, sl_line_visitor *visit, void *context, sl_error *err);

/* Prefixes the error with the file name and line number, unless `status` is SL_OK. */
sl_status sl_line_prefix_error(const sl_line *line, sl_status status, sl_error *err);

/* Whether `predicate` accepts one of the first few lines. False for an unreadable file. */
bool sl_lines_probe(const sl_source_file *file, bool (*predicate)(char *line));

/* Whether the first lines can be read as text. */
bool sl_lines_are_text(const sl_source_file *file);

/* The error has no source location. */
sl_status sl_check_utf8(const char *text, sl_error *err);

/* These trim `text` in place. */
char *sl_trim_whitespace(char *text);
char *sl_trim_quotes(char *text);

/* Parses a finite number followed by whitespace or the end, and advances *text past it and the whitespace. */
bool sl_consume_number(const char **text, double *value);

#endif
