#include "train/cli/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/thread_pool.h"
#include "train/cli/caffe_flags.h"

sl_status parse_gpu(const char *text, int *gpu, sl_error *err)
{
    int64_t index = SL_NO_GPU;
    if (text && !(sl_parse_integer(text, &index) && index >= 0 && index <= INT32_MAX))
        return sl_fail(err, SL_USAGE, "--gpu takes a number that 'train device_query' lists, not '%s'", text);
    *gpu = (int)index;
    return SL_OK;
}

static sl_status add_gpu(shared_options *shared, int gpu, sl_error *err)
{
    for (int i = 0; i < shared->gpu_count; i++)
        if (shared->gpus[i] == gpu)
            return sl_fail(err, SL_USAGE, "--gpu names GPU %d twice; name each once", gpu);
    if (shared->gpu_count == MAX_THREAD_RANKS)
        return sl_fail(err, SL_USAGE, "--gpu takes at most %d GPUs; name fewer", MAX_THREAD_RANKS);
    shared->gpus[shared->gpu_count++] = gpu;
    return SL_OK;
}

static sl_status parse_gpus(const char *list, shared_options *shared, sl_error *err)
{
    int gpu;
    if (sl_equals_ignore_case(list, "all")) {
        int count;
        SL_TRY(sl_gpu_backend->query->count_gpus(&count, err));
        for (gpu = 0; gpu < count; gpu++)
            SL_TRY(add_gpu(shared, gpu, err));
        return SL_OK;
    }
    do {
        list += strspn(list, " ");
        size_t length = strcspn(list, ",");
        sl_short_text token;
        snprintf(token.text, sizeof token.text, "%.*s", (int)SL_MIN(length, sizeof token.text), list);
        SL_TRY(parse_gpu(token.text, &gpu, err));
        SL_TRY(add_gpu(shared, gpu, err));
        list += length;
    } while (*list++);
    return SL_OK;
}

static sl_status parse_device(const char *gpu, const char *precision, shared_options *shared, sl_error *err)
{
    sl_device_options *device = &shared->device;
    SL_TRY(sl_parse_precision(precision, &device->format, err));
    SL_TRY(sl_parse_device_name(device->backend, device, err));
    if (!gpu)
        return SL_OK;
    if (device->backend && !sl_is_gpu_requested(device))
        return sl_fail(err, SL_USAGE, "--backend %s runs on the CPU, so it cannot go with --gpu; remove one",
                       device->backend);
    SL_TRY(parse_gpus(gpu, shared, err));
    sl_request_gpu(device, shared->gpus[0]);
    return SL_OK;
}

/* `ranks` is 0 unless --ranks was given. */
static sl_status resolve_rank_count(int ranks, shared_options *shared, sl_error *err)
{
    bool on_gpu = sl_is_gpu_requested(&shared->device);
    if (!(shared->job.timeout > 0 && isfinite(shared->job.timeout)))
        return sl_fail(err, SL_USAGE, "--rank-timeout takes a positive number of seconds, not %g",
                       shared->job.timeout);
    if (ranks > 1 && sl_job_is_launched())
        return sl_fail(err, SL_USAGE, "--ranks cannot go with a launcher, which starts the ranks; remove it");
    if (ranks && on_gpu && ranks != SL_MAX(shared->gpu_count, 1))
        return sl_fail(err, SL_USAGE,
                       "--ranks is for the CPU; for a rank on each GPU, list them as --gpu 0,1");
    shared->job.thread_ranks = sl_job_is_launched() ? 1 : SL_MAX(SL_MAX(ranks, shared->gpu_count), 1);
    return SL_OK;
}

sl_status parse_job_options(sl_syntax syntax, shared_options *shared, int *argc, char **argv, sl_error *err)
{
    *shared = (shared_options){.job.timeout = 300, .seed = -1, .cache_bytes = SL_DEFAULT_CACHE_BYTES};
    const char *classes = nullptr, *gpu = nullptr, *precision = "fp32";
    int64_t threads = 0, ranks = 0;
    const sl_option options[] = {
        {"train-data", "STORE", "train on this instead of the net's source", .text = &shared->train_data},
        {"test-data", "STORE", "test on this instead of the net's source", .text = &shared->test_data},
        {"batch-size", "N", "replace the net's, for each rank (with a solver, the training net's only)",
         .integer = &shared->batch_size, .min = 1},
        {"threads", "N", "for each rank (default: one for each core, divided among the ranks)",
         .integer = &threads, .min = 1, .max = SL_MAX_THREADS},
        {"seed", "N", "for initial weights, data order and dropout (default: the solver's, or 1)",
         .integer = &shared->seed, .max = INT64_MAX},
        {"num-classes", "N|auto", "change the net's class scores to this many, or to the data's",
         .text = &classes},
        {"cache-size", "SIZE", "keep image files decoded if they fit in this (default: 2GB)",
         .size = &shared->cache_bytes},
        {"backend", "NAME", SL_BACKEND_NAMES " (default: cpu, the fastest here)",
         .text = &shared->device.backend, .choices = SL_BACKEND_NAMES},
        {"gpu", "N,M|all", "compute on these GPUs, a rank on each; 'train device_query' lists them",
         .text = &gpu},
        {"ranks", "N", "train, test or time as this many ranks on the CPU, without MPI", .integer = &ranks,
         .min = 1, .max = MAX_THREAD_RANKS},
        {"rank-timeout", "SECONDS", "end the job if a rank keeps the others waiting this long (default: 300)",
         .number = &shared->job.timeout},
        {"precision", "NAME", SL_NUMBER_FORMAT_NAMES ": of matrix products and convolutions (default: fp32)",
         .text = &precision, .choices = SL_NUMBER_FORMAT_NAMES},
        {"deterministic", nullptr, "make runs on a GPU repeat bit for bit",
         .flag = &shared->device.deterministic},
        {"no-winograd", nullptr, "convolve directly on the CPU: slower, but rounds less",
         .flag = &shared->device.no_winograd},
        {"json", nullptr, "print the result as JSON", .flag = &shared->json},
        {0},
    };
    syntax.shared_options = options;
    SL_TRY(parse_caffe_style(&syntax, argc, argv, err));
    int64_t count = classes ? SL_CLASSES_FROM_DATA : 0;
    if (classes && strcmp(classes, "auto") != 0 &&
        !(sl_parse_integer(classes, &count) && count > 0 && count <= SL_MAX_MODEL_CLASSES))
        return sl_fail(err, SL_USAGE, "--num-classes takes a positive number or 'auto', not '%s'", classes);
    shared->classes = (int)count;
    shared->device.threads = (int)threads;
    SL_TRY(parse_device(gpu, precision, shared, err));
    return resolve_rank_count((int)ranks, shared, err);
}

sl_status start_single_rank(int thread_ranks, sl_error *err)
{
    if (thread_ranks > 1 || sl_job_is_launched())
        return sl_fail(
            err, SL_USAGE,
            "only 'train', 'test' and 'time' run on several ranks; run this command without mpirun, "
            "--ranks or a list of GPUs");
    return open_caffe_log(err);
}

sl_status parse_options(sl_syntax syntax, shared_options *shared, int *argc, char **argv, sl_error *err)
{
    SL_TRY(parse_job_options(syntax, shared, argc, argv, err));
    return start_single_rank(shared->job.thread_ranks, err);
}
