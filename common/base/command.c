#include "common/base/command.h"

#include <stdio.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/out_of_memory.h"
#include "common/base/string_utils.h"
#include "common/platform/process.h"

static void print_help(const sl_command_set *set, FILE *stream)
{
    fprintf(stream, "Usage: %s COMMAND [options]\n\n%s\n\nCommands:\n", set->program, set->description);
    for (const sl_command *command = set->commands; command->name; command++)
        fprintf(stream, "  %-26s %s\n", command->name, command->summary);
    fprintf(stream, "\nExamples:\n%s\n'%s COMMAND --help' describes a command.\n", set->examples,
            set->program);
}

static bool is_option(const char *argument, const char *name)
{
    return argument[0] == '-' && strcmp(argument + 1 + (argument[1] == '-'), name) == 0;
}

/* Sets *command_name to the command that was recognized, if any. */
static sl_status dispatch_command(const sl_command_set *set, int argc, char **argv, const char **command_name,
                                  sl_error *err)
{
    if (argc == 0) {
        print_help(set, stderr);
        return sl_fail(err, SL_USAGE, "no command given");
    }
    if (is_option(argv[0], "help") || is_option(argv[0], "h") || strcmp(argv[0], "help") == 0) {
        print_help(set, stdout);
        return SL_OK;
    }
    if (is_option(argv[0], "version")) {
        printf("%s (Shardline) %s\n", set->program, SL_VERSION);
        return SL_OK;
    }
    int has_command_name = argv[0][0] != '-' || !set->default_command;
    sl_suggester suggester = {.input = has_command_name ? argv[0] : set->default_command};
    for (const sl_command *command = set->commands; command->name; command++) {
        if (strcmp(command->name, suggester.input) == 0) {
            *command_name = command->name;
            return command->run(argc - has_command_name, argv + has_command_name, err);
        }
        sl_suggester_add_candidate(&suggester, command->name);
    }
    return sl_fail(err, SL_USAGE, "unknown command '%s'%s", argv[0],
                   sl_suggester_format_hint(&suggester).text);
}

int sl_command_main(const sl_command_set *set, int argc, char **argv)
{
    sl_error err = {""};
    const char *command_name = nullptr;
    sl_install_out_of_memory_handler(set->program);
    sl_status status = sl_process_init(&argc, &argv, &err);
    if (status == SL_OK)
        status = dispatch_command(set, argc - 1, argv + 1, &command_name, &err);
    bool flushed = fflush(stdout) == 0 && !ferror(stdout);
    if (status == SL_OK || status == SL_END) {
        if (flushed)
            return 0;
        status = sl_fail(&err, SL_IO, "cannot write the result to standard output; is the disk full?");
    }
    sl_log_set_status_line("");
    sl_log("%s: error: %s", set->program, err.message);
    if (status != SL_USAGE)
        return 1;
    sl_log("See '%s %s%s--help'.", set->program, command_name ? command_name : "", command_name ? " " : "");
    return 2;
}
