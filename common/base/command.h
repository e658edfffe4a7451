/* Subcommand dispatch, the top-level help, and exit statuses. */
#ifndef SL_BASE_COMMAND_H
#define SL_BASE_COMMAND_H

#include "common/base/error.h"

typedef struct sl_command {
    const char *name; /* NULL terminates a list. */
    const char *summary;
    /* Receives the arguments after the command's name. SL_END counts as success. */
    sl_status (*run)(int argc, char **argv, sl_error *err);
} sl_command;

typedef struct sl_command_set {
    const char *program, *description, *examples;
    const sl_command *commands;
    const char *default_command; /* Runs when the first argument is an option. May be NULL. */
} sl_command_set;

/* The body of main(). Returns 0 on success, 1 for bad data or a failed run, and 2 for a usage error. */
int sl_command_main(const sl_command_set *set, int argc, char **argv);

#endif
