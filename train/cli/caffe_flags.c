#include "train/cli/caffe_flags.h"

#include <ctype.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "common/base/utf8.h"
#include "train/cli/log_file.h"

enum { MAX_FLAGFILE_BYTES = 1 << 20, MAX_FLAGFILE_ARGS = 4096 };

typedef enum flag_kind { CAFFE_VALUE, OTHER_VALUE, SWITCH, HELP, LOG_DIRECTORY, FLAG_FILE } flag_kind;

typedef struct flag {
    const char *name;
    flag_kind kind;
} flag;

// clang-format off
static const flag flags[] = {
    {"gpu", CAFFE_VALUE}, {"iterations", CAFFE_VALUE}, {"level", CAFFE_VALUE}, {"model", CAFFE_VALUE},
    {"phase", CAFFE_VALUE}, {"sighup-effect", CAFFE_VALUE}, {"sigint-effect", CAFFE_VALUE},
    {"snapshot", CAFFE_VALUE}, {"solver", CAFFE_VALUE}, {"stage", CAFFE_VALUE}, {"weights", CAFFE_VALUE},

    {"alsologtoemail", OTHER_VALUE}, {"log-backtrace-at", OTHER_VALUE}, {"log-link", OTHER_VALUE},
    {"logbuflevel", OTHER_VALUE}, {"logbufsecs", OTHER_VALUE}, {"logemaillevel", OTHER_VALUE},
    {"logfile-mode", OTHER_VALUE}, {"logmailer", OTHER_VALUE}, {"max-log-size", OTHER_VALUE},
    {"minloglevel", OTHER_VALUE}, {"stderrthreshold", OTHER_VALUE}, {"undefok", OTHER_VALUE},
    {"v", OTHER_VALUE}, {"vmodule", OTHER_VALUE},

    {"alsologtostderr", SWITCH}, {"colorlogtostderr", SWITCH}, {"drop-log-memory", SWITCH},
    {"log-prefix", SWITCH}, {"logtostderr", SWITCH}, {"stop-logging-if-full-disk", SWITCH},
    {"symbolize-stacktrace", SWITCH},

    {"helpfull", HELP}, {"helpshort", HELP}, {"log-dir", LOG_DIRECTORY}, {"flagfile", FLAG_FILE},
};
// clang-format on

static sl_arena arena;
static const char *log_directory;

static bool matches_flag_name(const char *text, const char *name)
{
    while (*name && (*text == *name || (*text == '_' && *name == '-')))
        text++, name++;
    return !*name && (!*text || *text == '=');
}

/* One of Caffe's flags on the command line. */
typedef struct parsed_flag {
    const flag *flag;  /* NULL if the argument is not a Caffe flag. */
    const char *value; /* NULL if it has none. */
    int arg_count;
} parsed_flag;

static parsed_flag parse_flag(int count, char *const *args)
{
    const char *arg = args[0];
    for (const flag *known = flags; arg[0] == '-' && known < flags + SL_COUNT(flags); known++) {
        const char *text = arg + 1 + (arg[1] == '-'), *equals = strchr(text, '=');
        bool negated =
            known->kind == SWITCH && sl_starts_with(text, "no") && matches_flag_name(text + 2, known->name);
        if (!negated && !matches_flag_name(text, known->name))
            continue;
        if (equals || known->kind == SWITCH || known->kind == HELP || count == 1 ||
            sl_starts_with(args[1], "--"))
            return (parsed_flag){known, equals ? equals + 1 : nullptr, 1};
        return (parsed_flag){known, args[1], 2};
    }
    return (parsed_flag){.arg_count = 1};
}

int skip_caffe_flags(int argc, char **argv)
{
    int index = 0;
    for (parsed_flag next; index < argc && (next = parse_flag(argc - index, argv + index)).flag;)
        index += next.arg_count;
    return index;
}

typedef struct arg_list {
    const sl_syntax *syntax;
    char **args;
    int count, capacity;
} arg_list;

static bool has_option(const sl_option *options, const char *name)
{
    while (options && options->name && strcmp(options->name, name) != 0)
        options++;
    return options && options->name;
}

static sl_status append_args(arg_list *output, char *const *args, int count, sl_error *err)
{
    if (count > output->capacity - output->count)
        return sl_fail(err, SL_USAGE, "the flag files hold more than %d flags; remove some",
                       MAX_FLAGFILE_ARGS);
    memcpy(output->args + output->count, args, (size_t)count * sizeof *args);
    output->count += count;
    return SL_OK;
}

static sl_status translate_flag(arg_list *output, parsed_flag parsed, char *const *args, sl_error *err)
{
    if (!parsed.flag)
        return append_args(output, args, 1, err);
    const char *name = parsed.flag->name;
    flag_kind kind = parsed.flag->kind;
    if (kind == HELP)
        return append_args(output, (char *[]){"--help"}, 1, err);
    if (kind != SWITCH && !parsed.value)
        return sl_fail(err, SL_USAGE, "--%s needs a value", name);
    if (kind != SWITCH && !*parsed.value)
        sl_log("--%s is empty, so it has no effect", name);
    else if (has_option(output->syntax->options, name) || has_option(output->syntax->shared_options, name))
        return append_args(output, args, parsed.arg_count, err);
    else if (kind == LOG_DIRECTORY)
        log_directory = parsed.value;
    else
        sl_log("--%s has no effect%s", name,
               kind == CAFFE_VALUE ? " with this command" : "; the whole log goes to stderr, plainly");
    return SL_OK;
}

static sl_status translate_line(arg_list *output, const char *line, size_t length, sl_error *err)
{
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    if (!length || *line == '#')
        return SL_OK;
    char *arg = sl_arena_strndup(&arena, line, length);
    if (!arg)
        return sl_fail_memory(err);
    parsed_flag parsed = parse_flag(1, &arg);
    if (arg[0] != '-' || !isalpha((unsigned char)arg[1 + (arg[1] == '-')]) ||
        (parsed.flag && parsed.flag->kind == FLAG_FILE))
        return sl_fail(err, SL_USAGE, "write one --name=value on each line, and no further --flagfile");
    return translate_flag(output, parsed, &arg, err);
}

static sl_status translate_text(arg_list *output, const char *path, const sl_buffer *content, sl_error *err)
{
    const char *text = content->size ? (const char *)content->data : "";
    if (strlen(text) != content->size)
        return sl_fail(err, SL_USAGE, "%s holds zero bytes, as UTF-16 does; save it as UTF-8", path);
    text += sl_get_byte_order_mark_size(sl_buffer_get_bytes(content));
    for (int number = 1; *text; number++) {
        text += strspn(text, " \t");
        size_t length = strcspn(text, "\r\n");
        sl_status status = translate_line(output, text, length, err);
        if (status != SL_OK)
            return sl_fail_with_prefix(err, status, "%s:%d", path, number);
        text += length;
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the index is within the string. */
        text += *text == '\r';
        text += *text == '\n';
    }
    return SL_OK;
}

static sl_status translate_file(arg_list *output, const char *path, sl_error *err)
{
    sl_buffer content = {0};
    sl_status status = sl_read_file(path, MAX_FLAGFILE_BYTES, &content, err);
    if (status == SL_OK)
        status = translate_text(output, path, &content, err);
    sl_buffer_free(&content);
    return status;
}

sl_status parse_caffe_style(const sl_syntax *syntax, int *argc, char **argv, sl_error *err)
{
    arg_list output = {.syntax = syntax, .capacity = *argc + MAX_FLAGFILE_ARGS};
    output.args = sl_arena_alloc(&arena, (size_t)output.capacity, sizeof *output.args);
    if (!output.args)
        return sl_fail_memory(err);
    int index = 0;
    while (index < *argc && strcmp(argv[index], "--") != 0) {
        parsed_flag parsed = parse_flag(*argc - index, argv + index);
        bool file = parsed.flag && parsed.flag->kind == FLAG_FILE && parsed.value && *parsed.value;
        SL_TRY(file ? translate_file(&output, parsed.value, err)
                    : translate_flag(&output, parsed, argv + index, err));
        index += parsed.arg_count;
    }
    SL_TRY(append_args(&output, argv + index, *argc - index, err));
    SL_TRY(sl_options_parse(syntax, &output.count, output.args, err));
    *argc = output.count; /* Flag files hold no operands, so these fit in argv. */
    memcpy(argv, output.args, (size_t)output.count * sizeof *argv);
    return SL_OK;
}

sl_status open_caffe_log(sl_error *err)
{
    return log_directory ? log_file_open(log_directory, err) : SL_OK;
}

void caffe_flags_free(void)
{
    sl_arena_free(&arena);
}
