/* Floating-point formats of GEMM and convolution operands. `type` is a cuDNN data type. */
#include <math.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

/* Rounds to nearest, with ties to even. */
static uint32_t round_mantissa(float value, int bits)
{
    uint32_t word, ulp = 1u << (SIM_FP32_BITS - bits);
    memcpy(&word, &value, sizeof word);
    if (ulp == 1 || isnan(value))
        return word;
    return (word + ulp / 2 - !(word & ulp)) & ~(ulp - 1);
}

static float load_value(const void *values, unsigned type, size_t index)
{
    if (type == SL_CUDNN_DATA_FLOAT)
        return ((const float *)values)[index];
    uint32_t word = (uint32_t)((const uint16_t *)values)[index] << 16;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

size_t sim_get_type_size(unsigned type)
{
    SIM_REQUIRE(type == SL_CUDNN_DATA_FLOAT || type == SL_CUDNN_DATA_BFLOAT16, "type %u is not simulated",
                type);
    return type == SL_CUDNN_DATA_FLOAT ? 4 : 2;
}

float *sim_load_rounded(const void *from, unsigned type, size_t count, int bits)
{
    float *values = sim_allocate_zeroed(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        uint32_t word = round_mantissa(load_value(from, type, i), bits);
        memcpy(&values[i], &word, sizeof word);
    }
    return values;
}

void sim_store_scaled(void *to, unsigned type, size_t index, float value, float alpha, float beta)
{
    value = alpha * value + (beta == 0 ? 0 : beta * load_value(to, type, index));
    if (type == SL_CUDNN_DATA_FLOAT)
        ((float *)to)[index] = value;
    else
        ((uint16_t *)to)[index] = (uint16_t)(round_mantissa(value, SIM_BF16_BITS) >> 16);
}
