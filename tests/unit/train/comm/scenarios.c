#include "tests/unit/train/comm/scenarios.h"

#include "train/runtime/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 8, LARGE_SUM_COUNT = 70000, LARGE_GATHER_BYTES = 300000 };

/* Values span many magnitudes, so that the result depends on the summation order. */
static float get_rank_value(int rank, size_t index)
{
    uint32_t bits = ((uint32_t)index * 8 + (uint32_t)rank + 1) * 2654435761u;
    return (float)(int32_t)bits / (float)(1u << (bits >> 7) % 31);
}

static sl_status check_sum(sl_comm *comm, double *values, size_t count, sl_error *error)
{
    sl_rank_info rank_info = sl_comm_get_rank_info(comm);
    for (size_t i = 0; i < count; i++)
        values[i] = get_rank_value(rank_info.rank, i) / 3.0;
    SL_TRY(sl_comm_all_reduce_sum(comm, values, count, error));
    for (size_t i = 0; i < count; i++) {
        double expected = 0;
        for (int rank = 0; rank < rank_info.world_size; rank++)
            expected += get_rank_value(rank, i) / 3.0;
        EXPECT(values[i] == expected);
    }
    return SL_OK;
}

/* Rank r contributes r * `step` bytes, so rank 0 contributes none. */
static sl_status check_gather(sl_comm *comm, uint8_t *local, size_t step, sl_buffer *gathered,
                              sl_error *error)
{
    sl_rank_info rank_info = sl_comm_get_rank_info(comm);
    for (size_t i = 0; i < step * (size_t)rank_info.rank; i++)
        local[i] = (uint8_t)(i % 251 + (size_t)rank_info.rank);
    SL_TRY(sl_comm_all_gather(
        comm, (sl_bytes){rank_info.rank ? local : nullptr, step * (size_t)rank_info.rank}, gathered, error));
    for (size_t rank = 0; rank < (size_t)rank_info.world_size; rank++) {
        EXPECT(gathered[rank].size == step * rank);
        for (size_t i = 0; i < gathered[rank].size; i++)
            EXPECT(gathered[rank].data[i] == (uint8_t)(i % 251 + rank));
    }
    return SL_OK;
}

static sl_status test_sums_and_gathers(sl_comm *comm, sl_error *error)
{
    static const size_t sums[] = {0, 1, 5, LARGE_SUM_COUNT}, steps[] = {LARGE_GATHER_BYTES, 0, 1 << 18, 3};
    EXPECT(sl_comm_get_rank_info(comm).world_size <= MAX_RANKS);
    sl_buffer gathered[MAX_RANKS] = {0};
    void *buffer = malloc((size_t)LARGE_GATHER_BYTES * MAX_RANKS);
    sl_status status = buffer ? SL_OK : sl_fail_memory(error);
    for (size_t i = 0; i < SL_COUNT(sums) && status == SL_OK; i++) {
        status = check_sum(comm, buffer, sums[i], error);
        if (status == SL_OK)
            status = check_gather(comm, buffer, steps[i], gathered, error);
    }
    for (int rank = 0; rank < MAX_RANKS; rank++)
        sl_buffer_free(&gathered[rank]);
    free(buffer);
    return status;
}

static float round_to_wire_format(float value, sl_wire_format format)
{
    int exponent;
    if (format == SL_WIRE_FP32)
        return value;
    float mantissa = frexpf(value, &exponent);
    return ldexpf(rintf(mantissa * 256), exponent - 8);
}

static float compute_expected_mean(int ranks, size_t index, sl_wire_format format)
{
    float total = 0;
    for (int rank = 0; rank < ranks; rank++)
        total += round_to_wire_format(get_rank_value(rank, index), format);
    return round_to_wire_format(total / (float)ranks, format);
}

typedef struct all_reduce_case {
    sl_device *device;
    size_t count, chunk_count; /* Each chunk is a separate all-reduce. */
    sl_wire_format format;
} all_reduce_case;

static void upload_rank_values(sl_comm *comm, all_reduce_case test_case, float *host_values, float *values)
{
    int rank = sl_comm_get_rank_info(comm).rank;
    for (size_t i = 0; i < test_case.count; i++)
        host_values[i] = get_rank_value(rank, i);
    sl_upload(test_case.device, values, host_values, test_case.count * sizeof *values);
}

static sl_status check_all_reduce(sl_comm *comm, all_reduce_case test_case, float *host_values, float *values,
                                  sl_error *error)
{
    int ranks = sl_comm_get_rank_info(comm).world_size;
    upload_rank_values(comm, test_case, host_values, values);
    for (size_t chunk = 0; chunk < test_case.chunk_count; chunk++) {
        size_t start = test_case.count * chunk / test_case.chunk_count,
               end = test_case.count * (chunk + 1) / test_case.chunk_count;
        SL_TRY(sl_comm_start_all_reduce(comm, values + start, end - start, test_case.format, error));
    }
    double one = 1; /* A sum may complete before pending all-reduces. */
    SL_TRY(sl_comm_all_reduce_sum(comm, &one, 1, error));
    EXPECT(one == ranks);
    SL_TRY(sl_comm_wait_all_reduces(comm, error));
    SL_TRY(sl_download(test_case.device, host_values, values, test_case.count * sizeof *values, error));
    for (size_t i = 0; i < test_case.count; i++)
        EXPECT(host_values[i] ==
               (ranks > 1 ? compute_expected_mean(ranks, i, test_case.format) : get_rank_value(0, i)));

    upload_rank_values(comm, test_case, host_values, values);
    SL_TRY(sl_comm_broadcast(comm, values, test_case.count, error));
    SL_TRY(sl_download(test_case.device, host_values, values, test_case.count * sizeof *values, error));
    for (size_t i = 0; i < test_case.count; i++)
        EXPECT(host_values[i] == get_rank_value(0, i));
    return SL_OK;
}

static sl_status run_all_reduce_case(sl_comm *comm, all_reduce_case test_case, sl_error *error)
{
    void *values;
    size_t bytes = test_case.count * sizeof(float);
    SL_TRY(sl_device_alloc(test_case.device, bytes, &values, error));
    float *host_values = malloc(bytes);
    sl_status status =
        host_values ? check_all_reduce(comm, test_case, host_values, values, error) : sl_fail_memory(error);
    if (status != SL_OK)
        sl_comm_detach(comm);
    free(host_values);
    sl_device_release(test_case.device, values, bytes);
    return status;
}

sl_status test_all_reduce_and_broadcast(sl_comm *comm, sl_device *device, size_t max_count, sl_error *error)
{
    const size_t shapes[][2] = {{1, 1}, {2, 3}, {7, 1}, {1001, 150}, {max_count, 1}};
    for (size_t i = 0; i < SL_COUNT(shapes); i++)
        for (sl_wire_format format = SL_WIRE_FP32; format <= SL_WIRE_BF16; format++)
            SL_TRY(run_all_reduce_case(comm, (all_reduce_case){device, shapes[i][0], shapes[i][1], format},
                                       error));
    return SL_OK;
}

sl_status test_collectives_on_cpu(sl_comm *comm, sl_error *error)
{
    SL_TRY(test_sums_and_gathers(comm, error));
    sl_device *device;
    SL_TRY(sl_device_open(&(sl_device_options){.backend = "ref"}, &device, error));
    sl_status status = sl_comm_attach(comm, device, error);
    if (status == SL_OK)
        status = test_all_reduce_and_broadcast(comm, device, 530001, error);
    sl_comm_detach(comm);
    sl_device_close(device);
    return status;
}
