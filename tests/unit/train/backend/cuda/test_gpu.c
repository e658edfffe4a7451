#include "tests/unit/train/backend/cuda/test_gpu.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/path.h"
#include "common/platform/library.h"
#include "tests/support/test.h"
#include "train/backend/cuda/gpu.h"

/* Once these are loaded, the backend finds them by name. */
static void load_simulator(void)
{
    static const sl_library_names files[] = {
        {"simulator.so", "simulator.dll"},       {"libcuda.so.1", "nvcuda.dll"},
        {"libnvrtc.so.13", "nvrtc64_130_0.dll"}, {"libcublas.so.13", "cublas64_13.dll"},
        {"libcudnn.so.9", "cudnn64_9.dll"},      {"libnccl.so.2", "nccl.dll"}};
    for (size_t i = 0; i < SL_COUNT(files); i++) {
        sl_library *library;
        sl_library_names paths = {test_format_string("%s/%s", SIMULATOR, files[i].posix),
                                  test_format_string("%s/%s", SIMULATOR, files[i].windows)};
        CHECK_OK(sl_library_open(paths, &library, &err));
    }
}

static void use_empty_cache(void)
{
    static const char *const names[] = {"XDG_CACHE_HOME", "LOCALAPPDATA"};
    static sl_path assignments[SL_COUNT(names)]; /* putenv() keeps the pointers. */
    for (size_t i = 0; i < SL_COUNT(names); i++) {
        CHECK_OK(sl_path_format(&assignments[i], &err, "%s=%s", names[i], test_create_temp_path("cache")));
        CHECK(putenv(assignments[i].text) == 0);
    }
}

sl_device *test_open_gpu(sl_device_options options)
{
    static bool initialized;
    const char *real_gpu = getenv("SHARDLINE_GPU");
    if (real_gpu)
        options.gpu = (int)strtol(real_gpu, nullptr, 10);
    if (!initialized && !real_gpu)
        load_simulator();
    if (!initialized)
        use_empty_cache();
    initialized = true;
    sl_gpu_info info;
    CHECK_OK(sl_gpu_describe(options.gpu, &info, &err));
    if (!real_gpu != (strstr(info.name, "Simulated") != nullptr))
        FAIL("expected a %s GPU, but found %s", real_gpu ? "real" : "simulated", info.name);
    if (options.format != SL_FP32 && info.architecture < 80)
        skip();
    sl_device *device;
    CHECK_OK(sl_device_open_backend(&sl_backend_cuda, &options, &device, &err));
    return device;
}
