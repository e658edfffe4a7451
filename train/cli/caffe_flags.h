/* Command-line compatibility with `caffe`, which accepts each of its flags, and those of glog and gflags,
 * with every command and on either side of the command name. */
#ifndef SL_CLI_CAFFE_FLAGS_H
#define SL_CLI_CAFFE_FLAGS_H

#include "common/base/options.h"

/* Like sl_options_parse(). Expands -flagfile, and logs the flags that the command ignores. Values are valid
 * until caffe_flags_free(). */
sl_status parse_caffe_style(const sl_syntax *syntax, int *argc, char **argv, sl_error *err);
/* Opens a log file in -log_dir, if that was given. Call it on one rank of a job. */
sl_status open_caffe_log(sl_error *err);
void caffe_flags_free(void);

/* Returns the index of the first argument that is neither a Caffe flag nor the value of one. */
int skip_caffe_flags(int argc, char **argv);

#endif
