#include "train/comm/mpi/launch.h"

#include <limits.h>
#include <stdlib.h>

#include "common/base/checked_math.h"
#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "common/platform/file.h"
#include "common/platform/library.h"
#include "common/platform/process.h"

#define PLUGIN_FILE "shardline-mpi.so"

static bool read_integer_env(const char *name, int *value)
{
    int64_t number;
    const char *text = getenv(name);
    if (!text || !sl_parse_integer(text, &number) || number < 0 || number >= INT_MAX)
        return false;
    *value = (int)number;
    return true;
}

bool sl_detect_launcher(sl_rank_info *rank_info)
{
    /* The first that is set wins, since mpirun may itself use srun. */
    static const struct {
        const char *ranks, *rank;
    } launchers[] = {
        {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
        {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
        {"PMI_SIZE", "PMI_RANK"},                 /* MPICH, Intel MPI and MS-MPI. */
        {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}, /* Unlike SLURM_NTASKS, not set for a batch script. */
    };
    *rank_info = (sl_rank_info){0};
    for (size_t i = 0; i < SL_COUNT(launchers); i++)
        if (read_integer_env(launchers[i].ranks, &rank_info->world_size)) {
            read_integer_env(launchers[i].rank, &rank_info->rank);
            return rank_info->world_size > 1;
        }
    /* These do not give the world size, so only MPI can. */
    bool launched =
        read_integer_env("PMIX_RANK", &rank_info->rank) || read_integer_env("PMI_RANK", &rank_info->rank);
    rank_info->world_size = rank_info->rank + 1;
    return launched;
}

static bool find_plugin(sl_path *path)
{
    static const char *const search_paths[] = {PLUGIN_FILE, "../lib/shardline/" PLUGIN_FILE};
    sl_path directory;
    sl_error ignored;
    if (!sl_get_executable_path(path->text, sizeof path->text) ||
        sl_path_get_parent(&directory, path->text, &ignored) != SL_OK)
        return false;
    for (size_t i = 0; i < SL_COUNT(search_paths); i++)
        if (sl_path_join(path, directory.text, search_paths[i], &ignored) == SL_OK &&
            sl_file_get_kind(path->text) == SL_FILE)
            return true;
    return false;
}

static sl_status load_plugin(const char *path, const sl_transport **transport, sl_error *err)
{
    sl_library *library;
    sl_error cause = {"it is of another version"};
    sl_library_function entry = nullptr;
    if (sl_library_open((sl_library_names){path, path}, &library, &cause) == SL_OK)
        entry = sl_library_find_symbol(library, SL_MPI_PLUGIN_ENTRY);
    if (!entry)
        return sl_fail(err, SL_UNSUPPORTED,
                       "cannot load the MPI plug-in %s (%s); build it again with the launcher's mpicc", path,
                       cause.message);
    *transport = ((const sl_transport *(*)(void))entry)();
    return SL_OK;
}

sl_status sl_mpi_load(const sl_transport **transport, sl_error *err)
{
    sl_path path;
    if (find_plugin(&path))
        return load_plugin(path.text, transport, err);
    sl_error cause;
    if (sl_ms_mpi_load(transport, &cause) == SL_OK)
        return SL_OK;
    return sl_fail(
        err, SL_UNSUPPORTED,
        "a launcher started this as one of several ranks, but " PLUGIN_FILE " is neither beside the "
        "program nor in ../lib/shardline; install MPI's compiler (libopenmpi-dev on Debian) and run "
        "'make' again, or on Windows install MS-MPI (%s)",
        cause.message);
}
