#include "common/base/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/checked_math.h"
#include "common/base/string_utils.h"

typedef struct option_set {
    const sl_option *options[SL_MAX_OPTIONS];
    bool is_present[SL_MAX_OPTIONS];
    int count;
} option_set;

static void add_options(option_set *set, const sl_option *list)
{
    for (; list && list->name && set->count < SL_MAX_OPTIONS; list++)
        set->options[set->count++] = list;
}

/* tools/man-pages and tools/completion.bash read these lines: two spaces end the left column, and an
 * option's choices always appear, as a|b. */
static void print_option(const sl_option *option)
{
    const char *value = option->value ? option->value : option->choices;
    char left_column[96];
    snprintf(left_column, sizeof left_column, "--%s %s", option->name, value ? value : "");
    printf("  %-24s  %s", left_column, option->help);
    if (option->choices && !strstr(left_column, option->choices) && !strstr(option->help, option->choices))
        printf("; one of %s", option->choices);
    putchar('\n');
}

static void print_help(const sl_syntax *syntax, const option_set *set)
{
    printf("Usage: %s\n\n%s\n\nOptions:\n", syntax->usage, syntax->description);
    for (int i = 0; i < set->count; i++)
        print_option(set->options[i]);
    print_option(&(sl_option){.name = "help", .help = "show this text"});
    printf("\nExamples:\n%s", syntax->examples);
}

static int find_option(const option_set *set, const char *name)
{
    for (int i = 0; i < set->count; i++)
        if (strcmp(set->options[i]->name, name) == 0)
            return i;
    return -1;
}

static bool is_choice(const char *choices, const char *value)
{
    for (size_t length; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (length == strlen(value) && strncmp(choices, value, length) == 0)
            return true;
    }
    return false;
}

static sl_status assign_value(const sl_option *option, const char *value, sl_error *err)
{
    if (option->flag) {
        *option->flag = sl_equals_ignore_case(value, "true") || sl_equals_ignore_case(value, "1");
        if (!*option->flag && !sl_equals_ignore_case(value, "false") && !sl_equals_ignore_case(value, "0"))
            return sl_fail(err, SL_USAGE, "--%s takes true or false, not '%s'", option->name, value);
    } else if (option->integer) {
        int64_t max = option->max ? option->max : INT32_MAX;
        if (!sl_parse_integer(value, option->integer) || *option->integer < option->min ||
            *option->integer > max)
            return sl_fail(err, SL_USAGE, "--%s takes an integer from %" PRId64 " to %" PRId64 ", not '%s'",
                           option->name, option->min, max, value);
    } else if (option->number) {
        char *end;
        *option->number = strtod(value, &end);
        if (end == value || *end || !isfinite(*option->number))
            return sl_fail(err, SL_USAGE, "--%s takes a number such as 0.5, not '%s'", option->name, value);
    } else if (option->size) {
        if (!sl_parse_size(value, option->size))
            return sl_fail(err, SL_USAGE, "--%s takes a size such as 500MB or 2GB, not '%s'", option->name,
                           value);
    } else {
        if (option->choices && !is_choice(option->choices, value))
            return sl_fail(err, SL_USAGE, "--%s takes %s, not '%s'", option->name, option->choices, value);
        *option->text = value;
    }
    return SL_OK;
}

static sl_status fail_unknown_option(const option_set *set, const char *argument, const char *name,
                                     sl_error *err)
{
    sl_suggester suggester = {.input = name};
    for (int i = 0; i < set->count; i++)
        sl_suggester_add_candidate(&suggester, set->options[i]->name);
    if (suggester.best_match)
        return sl_fail(err, SL_USAGE, "unknown option '%s'; did you mean '--%s'?", argument,
                       suggester.best_match);
    return sl_fail(err, SL_USAGE, "unknown option '%s'", argument);
}

/* Parses the option at argv[*arg_index], and advances past its value if that is a separate argument. */
static sl_status parse_option(option_set *set, int argc, char **argv, int *arg_index, sl_error *err)
{
    const char *argument = argv[*arg_index], *raw_name = argument + 1 + (argument[1] == '-');
    size_t length = strcspn(raw_name, "=");
    const char *value = raw_name[length] ? raw_name + length + 1 : nullptr;
    char name[64] = "";
    for (size_t i = 0; i < SL_MIN(length, sizeof name - 1); i++)
        name[i] = (char)(raw_name[i] == '_' ? '-' : raw_name[i]);

    int index = find_option(set, name);
    if (index < 0 && !value && strncmp(name, "no", 2) == 0) {
        index = find_option(set, name + 2);
        index = index >= 0 && set->options[index]->flag ? index : -1;
        value = "false";
    }
    if (index < 0)
        return fail_unknown_option(set, argument, name, err);
    const sl_option *option = set->options[index];
    if (!value && option->flag)
        value = "true";
    if (!value && (*arg_index + 1 == argc || strncmp(argv[*arg_index + 1], "--", 2) == 0))
        return sl_fail(err, SL_USAGE, "--%s needs a value", option->name);
    set->is_present[index] = true;
    return assign_value(option, value ? value : argv[++*arg_index], err);
}

sl_status sl_options_parse(const sl_syntax *syntax, int *argc, char **argv, sl_error *err)
{
    option_set set = {0};
    add_options(&set, syntax->options);
    add_options(&set, syntax->shared_options);

    int operand_count = 0;
    bool options_ended = false;
    for (int arg_index = 0; arg_index < *argc; arg_index++) {
        const char *argument = argv[arg_index];
        if (options_ended || argument[0] != '-' || !argument[1] || isdigit((unsigned char)argument[1])) {
            argv[operand_count++] = argv[arg_index];
        } else if (strcmp(argument, "--") == 0) {
            options_ended = true;
        } else if (is_choice("--help|-help|-h", argument)) {
            print_help(syntax, &set);
            return SL_END;
        } else {
            SL_TRY(parse_option(&set, *argc, argv, &arg_index, err));
        }
    }
    *argc = operand_count;
    if (operand_count > syntax->max_operands)
        return sl_fail(err, SL_USAGE, "unexpected '%s'; usage: %s", argv[syntax->max_operands],
                       syntax->usage);
    if (operand_count < syntax->min_operands)
        return sl_fail(err, SL_USAGE, "too few arguments; usage: %s", syntax->usage);
    for (int i = 0; i < set.count; i++)
        if (set.options[i]->required && !set.is_present[i])
            return sl_fail(err, SL_USAGE, "--%s is missing; usage: %s", set.options[i]->name, syntax->usage);
    return SL_OK;
}
