/* Command-line option parser: `--name value`, `--name=value` and Caffe's `-name value`. */
#ifndef SL_BASE_OPTIONS_H
#define SL_BASE_OPTIONS_H

#include <stdint.h>

#include "common/base/error.h"

/* Set one of the destination pointers. The destination is unchanged unless the option is present. */
typedef struct sl_option {
    const char *name;  /* "shard-size"; users may type '_' for '-'. NULL terminates a list. */
    const char *value; /* The value's placeholder in --help. */
    const char *help;
    bool *flag; /* Also accepts --name=true, --name=false and --noname. */
    const char **text;
    int64_t *integer; /* Within min and max; a max of 0 means INT32_MAX. */
    double *number;
    uint64_t *size; /* "2GB" */
    int64_t min, max;
    const char *choices; /* For text: "lmdb|leveldb". */
    bool required;
} sl_option;

enum { SL_MAX_OPTIONS = 64 };

typedef struct sl_syntax {
    const char *usage; /* "dbtool import SOURCE OUT [options]" */
    const char *description;
    const char *examples; /* Whole lines, each indented by two spaces. */
    const sl_option *options;
    const sl_option *shared_options; /* A second list, for options common to several commands. */
    int min_operands, max_operands;
} sl_syntax;

/* Parses the arguments after the command's name, and leaves only the operands in argv[0..*argc). Returns
 * SL_END after printing the help, or SL_USAGE. */
sl_status sl_options_parse(const sl_syntax *syntax, int *argc, char **argv, sl_error *err);

#endif
