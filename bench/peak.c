/* Prints one core's peak float32 FMA throughput, in GFLOP/s.
 * Compile it with -O2 -march=native -ffp-contract=fast, and -DVECTOR_BYTES=64 for AVX-512. */
#include <stdio.h>
#include <time.h>

#ifndef VECTOR_BYTES
#define VECTOR_BYTES 32
#endif

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* Enough independent accumulators to hide the latency of two FMA units, and few enough for AVX2's
 * registers. */
enum {
    ACCUMULATOR_COUNT = 12,
    LANES = VECTOR_BYTES / sizeof(float),
    ITERATION_COUNT = 10000000,
    REPETITION_COUNT = 25
};

/* Volatile, to prevent constant folding and dead code elimination. */
static volatile float half = 0.5f, result;

static double get_elapsed_seconds(struct timespec start)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)(now.tv_sec - start.tv_sec) + 1e-9 * (double)(now.tv_nsec - start.tv_nsec);
}

static void run_fma_loop(void)
{
    vector factor = (vector){0} + half, accumulators[ACCUMULATOR_COUNT];
    for (int i = 0; i < ACCUMULATOR_COUNT; i++)
        accumulators[i] = factor * (float)i;
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
#pragma GCC unroll 12
        for (int i = 0; i < ACCUMULATOR_COUNT; i++)
            accumulators[i] = accumulators[i] * factor + factor;
    }
    for (int i = 0; i < ACCUMULATOR_COUNT; i++)
        for (int lane = 0; lane < LANES; lane++)
            result += accumulators[i][lane];
}

int main(void)
{
    double peak_gflops = 0;
    for (int repetition = 0; repetition < REPETITION_COUNT; repetition++) {
        struct timespec start;
        timespec_get(&start, TIME_UTC);
        run_fma_loop();
        double gflops = 2e-9 * ITERATION_COUNT * ACCUMULATOR_COUNT * LANES / get_elapsed_seconds(start);
        peak_gflops = gflops > peak_gflops ? gflops : peak_gflops;
    }
    return printf("%.1f\n", peak_gflops) < 0;
}
