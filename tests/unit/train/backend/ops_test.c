/* Every kernel of every CPU backend passes the op suite. */
#include <string.h>

#include "common/platform/cpu.h"
#include "tests/support/test.h"
#include "tests/unit/train/backend/suite.h"

extern const sl_backend sl_backend_wide;

static void run_suite(const sl_backend *backend)
{
    if (!backend || (backend->is_available && !backend->is_available())) {
        skip();
        return;
    }
    for (int round = 0; round < op_suite_get_round_count(80); round++) {
        bool has_bf16 = strcmp(backend->name, "avx512") != 0 || sl_cpu_has_bf16();
        sl_device_options options = {.threads = round % 10 == 9 ? 32 : 1 + round % 3,
                                     .format = has_bf16 && round % 4 == 3 ? SL_BF16 : SL_FP32};
        sl_device *device;
        CHECK_OK(sl_device_open_backend(backend, &options, &device, &err));
        op_suite_run(device, options.format, round);
        sl_device_close(device);
    }
}

static const sl_backend *find_backend(const char *name)
{
    const sl_backend *const *backend = sl_backends;
    while (*backend && strcmp((*backend)->name, name) != 0)
        backend++;
    return *backend;
}

TEST(portable_kernels_match_ref)
{
    run_suite(find_backend("portable"));
}

TEST(avx2_kernels_match_ref)
{
    run_suite(find_backend("avx2"));
}

TEST(avx512_kernels_match_ref)
{
    run_suite(find_backend("avx512"));
}

TEST(kernels_with_avx512_geometry_match_ref)
{
    run_suite(&sl_backend_wide);
}

TEST_MAIN(cmocka_unit_test(portable_kernels_match_ref), cmocka_unit_test(avx2_kernels_match_ref),
          cmocka_unit_test(avx512_kernels_match_ref),
          cmocka_unit_test(kernels_with_avx512_geometry_match_ref))
