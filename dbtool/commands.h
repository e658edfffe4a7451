/* dbtool's subcommands. */
#ifndef SL_DBTOOL_COMMANDS_H
#define SL_DBTOOL_COMMANDS_H

#include "dbtool/shared/records.h"

typedef sl_status dbtool_command(int argc, char **argv, sl_error *err);
dbtool_command dbtool_import, dbtool_info, dbtool_ls, dbtool_get, dbtool_verify, dbtool_mean;
dbtool_command dbtool_convert_imageset, dbtool_convert_annoset, dbtool_convert_mnist_data,
    dbtool_convert_cifar_data, dbtool_convert_mnist_siamese_data, dbtool_compute_image_mean;

dbtool_command dbtool_lint, dbtool_browse;
dbtool_command dbtool_repair, dbtool_export, dbtool_split, dbtool_merge, dbtool_reshard;

/* Implements `dbtool mean`. If `output` is NULL, it only prints. */
sl_status compute_mean(sl_store *store, char *output, sl_error *err);

#endif
