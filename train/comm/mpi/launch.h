/* Detects a launcher such as mpirun, and loads the matching MPI. */
#ifndef SL_COMM_MPI_LAUNCH_H
#define SL_COMM_MPI_LAUNCH_H

#include "train/comm/transport/transport.h"

/* Whether the environment indicates a multi-process job. Sets this process's rank, and a lower bound on the
 * world size. */
bool sl_detect_launcher(sl_rank_info *rank_info);

/* Our plug-in, or else MS-MPI. */
sl_status sl_mpi_load(const sl_transport **transport, sl_error *err);
sl_status sl_ms_mpi_load(const sl_transport **transport, sl_error *err);

/* The plug-in's entry point. Its version suffix changes with transport.h. */
#define SL_MPI_PLUGIN_ENTRY "sl_mpi_plugin_1"
const sl_transport *sl_mpi_plugin_1(void);

#endif
