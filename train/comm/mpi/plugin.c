/* The MPI plug-in. MPI implementations differ in ABI, so only this is built with mpicc, as a shared
 * library. */
#include <mpi.h>

#include "train/comm/mpi/launch.h"
#include "train/comm/mpi/mpi_transport.h"

const sl_transport *sl_mpi_plugin_1(void)
{
    return &mpi_transport;
}
