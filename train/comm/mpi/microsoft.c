/* MS-MPI has a single ABI, so it needs no plug-in. These declarations follow its mpi.h, for 64-bit Windows.
 * They have not been run against it. */
#include "common/platform/library.h"
#include "train/comm/mpi/launch.h"

typedef int MPI_Comm, MPI_Request;

enum {
    MPI_SUCCESS = 0,
    MPI_COMM_TYPE_SHARED = 1,
    MPI_THREAD_SERIALIZED = 2,
    MPI_MAX_ERROR_STRING = 512,
    MPI_INFO_NULL = 0x1c000000,
    MPI_COMM_WORLD = 0x44000000,
    MPI_BYTE = 0x4c00010d,
    MPI_ERRORS_RETURN = 0x54000001,
};
#define MPI_STATUS_IGNORE ((void *)1)

/* X(symbol, parameters). All return int. */
#define FUNCTIONS(X)                                                                                         \
    X(MPI_Init_thread, (const int *, char ***, int, int *))                                                  \
    X(MPI_Finalize, (void))                                                                                  \
    X(MPI_Abort, (MPI_Comm, int))                                                                            \
    X(MPI_Error_string, (int, char *, int *))                                                                \
    X(MPI_Comm_set_errhandler, (MPI_Comm, int))                                                              \
    X(MPI_Comm_rank, (MPI_Comm, int *))                                                                      \
    X(MPI_Comm_size, (MPI_Comm, int *))                                                                      \
    X(MPI_Comm_split_type, (MPI_Comm, int, int, int, MPI_Comm *))                                            \
    X(MPI_Comm_free, (MPI_Comm *))                                                                           \
    X(MPI_Isend, (const void *, int, int, int, int, MPI_Comm, MPI_Request *))                                \
    X(MPI_Irecv, (void *, int, int, int, int, MPI_Comm, MPI_Request *))                                      \
    X(MPI_Test, (MPI_Request *, int *, void *))

/* NOLINTBEGIN(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE(symbol, parameters) static int(*symbol) parameters;
#define LOAD_SYMBOL(symbol, parameters) symbol = (int(*) parameters)load_symbol(library, #symbol, &missing);
/* NOLINTEND(bugprone-macro-parentheses) */
FUNCTIONS(DECLARE)

#include "train/comm/mpi/mpi_transport.h"

static sl_library_function load_symbol(sl_library *library, const char *name, const char **missing)
{
    sl_library_function function = sl_library_find_symbol(library, name);
    if (!function)
        *missing = name;
    return function;
}

sl_status sl_ms_mpi_load(const sl_transport **transport, sl_error *err)
{
    sl_library *library;
    const char *missing = nullptr;
    SL_TRY(sl_library_open((sl_library_names){.windows = "msmpi.dll"}, &library, err));
    FUNCTIONS(LOAD_SYMBOL)
    if (missing)
        return sl_fail(err, SL_UNSUPPORTED, "this msmpi.dll is too old to have %s", missing);
    *transport = &mpi_transport;
    return SL_OK;
}
