/* The CUDA backend passes the op suite and transfers data correctly, on the simulated driver or, with
 * SHARDLINE_GPU=N, on that real GPU. */
#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "tests/support/test.h"
#include "tests/unit/train/backend/cuda/test_gpu.h"
#include "tests/unit/train/backend/suite.h"
#include "train/backend/cuda/gpu.h"

static void run_suite(sl_device_options options, int first_round, int rounds)
{
    enum { ROUNDS_PER_DEVICE = 10 }; /* A device caches conv plans, and each one slows the simulator. */
    rounds = op_suite_get_round_count(rounds);
    for (int start = 0; start < rounds; start += ROUNDS_PER_DEVICE) {
        sl_device *device = test_open_gpu(options);
        for (int round = start; round < SL_MIN(start + ROUNDS_PER_DEVICE, rounds); round++)
            op_suite_run(device, options.format, first_round + round);
        sl_device_close(device);
    }
}

TEST(fp32_kernels_match_ref)
{
    run_suite((sl_device_options){.format = SL_FP32}, 0, 40);
}

TEST(deterministic_kernels_match_ref)
{
    run_suite((sl_device_options){.gpu = 1, .deterministic = true}, 100000, 20);
}

TEST(tf32_gemm_and_conv_are_close_to_ref)
{
    run_suite((sl_device_options){.gpu = 1, .format = SL_TF32}, 200000, 12);
}

TEST(bf16_gemm_and_conv_are_close_to_ref)
{
    run_suite((sl_device_options){.format = SL_BF16}, 300000, 12);
}

static uint8_t *generate_bytes(size_t count)
{
    uint8_t *bytes = test_alloc(count, 1);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)sl_random_hash(count, i);
    return bytes;
}

/* Each device wraps around its staging ring several times without synchronizing, from a source buffer that is
 * overwritten immediately. */
TEST(interleaved_uploads_to_two_devices_are_intact)
{
    enum {
        CHUNK_COUNT = 3 * SL_UPLOAD_SLOT_COUNT,
        CHUNK_BYTES = 40000,
        LAST_CHUNK_BYTES = 2 * SL_UPLOAD_SLOT_BYTES + 5
    };
    size_t total = (size_t)CHUNK_COUNT * CHUNK_BYTES + LAST_CHUNK_BYTES;
    uint8_t *expected = generate_bytes(total), *buffer = test_alloc(total, 1);
    sl_device *devices[2];
    void *memory[2];
    for (int i = 0; i < 2; i++) {
        devices[i] = test_open_gpu((sl_device_options){.gpu = i});
        CHECK_OK(sl_device_alloc(devices[i], total, &memory[i], &err));
    }
    for (size_t offset = 0, chunk = 0, size; offset < total; offset += size, chunk++) {
        size = chunk == CHUNK_COUNT ? total - offset : chunk % 3 ? CHUNK_BYTES : 7;
        for (int i = 0; i < 2; i++) {
            sl_upload(devices[i], (char *)memory[i] + offset, memcpy(buffer, expected + offset, size), size);
            memset(buffer, 0, size);
        }
    }
    for (int i = 0; i < 2; i++) {
        CHECK_OK(sl_download(devices[i], memset(buffer, 0, total), memory[i], total, &err));
        CHECK(memcmp(buffer, expected, total) == 0);
        sl_device_release(devices[i], memory[i], total);
        sl_device_close(devices[i]);
    }
}

TEST(mean_subtraction_stays_aligned_across_staging_slots)
{
    static const float means[] = {104, 117, 123};
    size_t count = SL_UPLOAD_SLOT_BYTES + 1001, bytes = count * sizeof(float);
    sl_device *device = test_open_gpu((sl_device_options){0});
    void *mean, *images;
    CHECK_OK(sl_device_alloc(device, sizeof means, &mean, &err));
    CHECK_OK(sl_device_alloc(device, bytes, &images, &err));
    sl_upload(device, mean, means, sizeof means);
    sl_byte_batch batch = {generate_bytes(count), count, SL_COUNT(means), mean, 0.25f};
    device->backend->memory->upload_bytes(device, images, &batch);
    float *actual = test_alloc(count, sizeof *actual);
    CHECK_OK(sl_download(device, actual, images, bytes, &err));
    for (size_t i = 0; i < count; i++)
        CHECK(actual[i] == ((float)batch.bytes[i] - means[i % SL_COUNT(means)]) / 4);
    sl_device_release(device, mean, sizeof means);
    sl_device_release(device, images, bytes);
    sl_device_close(device);
}

TEST_MAIN(cmocka_unit_test(fp32_kernels_match_ref), cmocka_unit_test(deterministic_kernels_match_ref),
          cmocka_unit_test(tf32_gemm_and_conv_are_close_to_ref),
          cmocka_unit_test(bf16_gemm_and_conv_are_close_to_ref),
          cmocka_unit_test(interleaved_uploads_to_two_devices_are_intact),
          cmocka_unit_test(mean_subtraction_stays_aligned_across_staging_slots))
