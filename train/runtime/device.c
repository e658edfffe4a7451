#include "train/runtime/device.h"

#include <string.h>

#include "common/base/log.h"
#include "common/platform/cpu.h"

static const char *const format_names[] = {[SL_FP32] = "fp32", [SL_TF32] = "tf32", [SL_BF16] = "bf16"};

bool sl_is_gpu_requested(const sl_device_options *options)
{
    return options->backend && strcmp(options->backend, sl_gpu_backend->name) == 0;
}

void sl_request_gpu(sl_device_options *options, int index)
{
    options->backend = sl_gpu_backend->name;
    options->gpu = index;
}

/* Returns the backend's own static name, which outlives `name`. */
static const char *find_backend_name(const char *name)
{
    for (const sl_backend *const *backend = sl_backends; *backend; backend++)
        if (strcmp(name, (*backend)->name) == 0)
            return (*backend)->name;
    if (strcmp(name, sl_gpu_backend->name) == 0)
        return sl_gpu_backend->name;
    return strcmp(name, "cpu") == 0 ? "cpu" : nullptr;
}

sl_status sl_parse_device_name(const char *name, sl_device_options *options, sl_error *err)
{
    options->backend = name ? find_backend_name(name) : nullptr;
    options->gpu = SL_NO_GPU;
    if (!name || options->backend)
        return SL_OK;
    int64_t gpu;
    if (!sl_starts_with(name, "cuda:") || !sl_parse_integer(name + strlen("cuda:"), &gpu) || gpu < 0 ||
        gpu > INT32_MAX)
        return sl_fail(err, SL_USAGE, "there is no device '%s'; give cuda:N or one of " SL_BACKEND_NAMES,
                       name);
    sl_request_gpu(options, (int)gpu);
    return SL_OK;
}

sl_status sl_parse_precision(const char *name, sl_number_format *format, sl_error *err)
{
    for (size_t i = 0; i < SL_COUNT(format_names); i++)
        if (strcmp(name ? name : format_names[SL_FP32], format_names[i]) == 0) {
            *format = (sl_number_format)i;
            return SL_OK;
        }
    return sl_fail(err, SL_USAGE, "there is no precision '%s'; give one of " SL_NUMBER_FORMAT_NAMES, name);
}

/* The avx2 and portable backends emulate bfloat16 when requested by name. */
static sl_status check_cpu_format(const sl_device_options *options, const char *name, sl_error *err)
{
    bool emulates = strcmp(name, "avx2") == 0 || strcmp(name, "portable") == 0;
    if (options->format == SL_TF32)
        return sl_fail(err, SL_USAGE, "--precision tf32 needs a GPU; add --gpu 0, or leave it out");
    if (options->format == SL_BF16 && !emulates &&
        (!sl_cpu_has_bf16() || strcmp(name, sl_backend_ref.name) == 0))
        return sl_fail(err, SL_USAGE,
                       "--precision bf16 needs a GPU, or AVX-512's bf16 instructions; leave it out, or add "
                       "--backend avx2 to emulate it slowly");
    return SL_OK;
}

sl_status sl_device_open(const sl_device_options *options, sl_device **device, sl_error *err)
{
    const char *name = options->backend ? options->backend : "cpu";
    if (sl_is_gpu_requested(options))
        return sl_device_open_backend(sl_gpu_backend, options, device, err);
    SL_TRY(check_cpu_format(options, name, err));
    for (const sl_backend *const *backend = sl_backends; *backend; backend++) {
        bool name_matches = strcmp(name, "cpu") == 0 || strcmp(name, (*backend)->name) == 0;
        if (name_matches && sl_is_backend_available(*backend))
            return sl_device_open_backend(*backend, options, device, err);
    }
    return sl_fail(err, SL_UNSUPPORTED, "this processor cannot run the backend '%s'; use 'cpu'", name);
}

/* An out-of-range `first` is returned unchanged, so that opening the device reports it. */
static int assign_gpu_round_robin(int first, int local_rank)
{
    int count;
    sl_error ignored;
    bool rotates = local_rank > 0 && sl_gpu_backend->query->count_gpus(&count, &ignored) == SL_OK &&
                   first >= 0 && first < count;
    return rotates ? (first + local_rank) % count : first;
}

static void apply_hints(const sl_device_hints *hints, sl_device_options *options)
{
    if (hints->solver_mode_location && !sl_is_gpu_requested(options)) {
        int count;
        sl_error gpu_error;
        if (!options->backend && !hints->ranks_are_threads &&
            sl_gpu_backend->query->count_gpus(&count, &gpu_error) == SL_OK)
            options->backend = sl_gpu_backend->name;
        else
            sl_log("%s: solver_mode is GPU, but running on the CPU: %s", hints->solver_mode_location,
                   options->backend           ? "--backend asks for it"
                   : hints->ranks_are_threads ? "--ranks asks for it"
                                              : gpu_error.message);
    }
    if (sl_is_gpu_requested(options) && options->gpu == SL_NO_GPU)
        options->gpu = assign_gpu_round_robin(hints->device_id, hints->local_rank);
    else if (hints->device_id_location && hints->device_id != options->gpu)
        sl_log("%s: device_id has no effect %s", hints->device_id_location,
               sl_is_gpu_requested(options) ? "with --gpu" : "on the CPU");
}

static sl_status open_cpu(const sl_device_options *requested, sl_device **device, sl_error *err)
{
    SL_TRY(sl_device_open(requested, device, err));
    int threads = (*device)->threads;
    sl_log("Using the %s backend with %d thread%s%s", (*device)->backend->name, threads,
           threads == 1 ? "" : "s", requested->format == SL_BF16 ? " in bf16" : "");
    return SL_OK;
}

static sl_status open_gpu(const sl_device_options *requested, sl_device **device, sl_error *err)
{
    sl_gpu_info gpu;
    SL_TRY(sl_gpu_backend->query->describe_gpu(requested->gpu, &gpu, err));
    SL_TRY(sl_device_open(requested, device, err));
    sl_log("Using the %s backend on GPU %d (%s, %s) in %s%s", sl_gpu_backend->name, requested->gpu, gpu.name,
           sl_format_size(gpu.memory).text, format_names[requested->format],
           requested->deterministic ? ", deterministically" : "");
    return SL_OK;
}

sl_status sl_device_select(sl_device_options options, sl_device_hints hints, sl_device **device,
                           sl_error *err)
{
    bool is_explicit = options.backend != nullptr;
    apply_hints(&hints, &options);
    if (!sl_is_gpu_requested(&options))
        return open_cpu(&options, device, err);
    sl_status status = open_gpu(&options, device, err);
    if (status == SL_OK || is_explicit)
        return status;
    return sl_fail(err, status, "%s: %s\nThe solver asks for GPU %d; --gpu N or --backend cpu overrides it",
                   hints.solver_mode_location, err->message, options.gpu);
}
