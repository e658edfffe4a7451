/* The subcommands of `train`, one file each. */
#ifndef SL_CLI_COMMANDS_H
#define SL_CLI_COMMANDS_H

#include "common/base/error.h"

sl_status run_train(int argc, char **argv, sl_error *err);
sl_status run_test(int argc, char **argv, sl_error *err);
sl_status run_predict(int argc, char **argv, sl_error *err);
sl_status run_export(int argc, char **argv, sl_error *err);
sl_status run_extract(int argc, char **argv, sl_error *err);
sl_status run_summary(int argc, char **argv, sl_error *err);
sl_status run_score(int argc, char **argv, sl_error *err);
sl_status run_preview(int argc, char **argv, sl_error *err);
sl_status run_time(int argc, char **argv, sl_error *err);
sl_status run_device_query(int argc, char **argv, sl_error *err);

#endif
