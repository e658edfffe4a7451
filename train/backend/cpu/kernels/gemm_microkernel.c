#include "train/backend/cpu/kernels/gemm_microkernel.h"

enum { MAX_TILE_ROWS = 8, MIN_UNROLLED_COUNT = 16 /* From this count on, the loop is unrolled by two. */ };

INLINE void store_tile(const gemm_args *p, ptrdiff_t first, vec sums[][PANEL_VECTORS], const int rows,
                       const int vectors)
{
    float *const c = p->c;
    const ptrdiff_t *const c_rows = p->c_rows, c_stride = p->c_stride;
    const int last_lanes = p->columns - (vectors - 1) * LANES;
    if (p->accumulate) {
        SL_UNROLL
        for (int i = 0; i < rows; i++) {
            SL_UNROLL
            for (int j = 0; j < vectors; j++)
                sums[i][j] += load(c + (c_rows ? c_rows[first + i] : (first + i) * c_stride) + j * LANES);
        }
    }
    if (p->relu) {
        SL_UNROLL
        for (int i = 0; i < rows; i++) {
            SL_UNROLL
            for (int j = 0; j < vectors; j++)
                sums[i][j] = relu(sums[i][j]);
        }
    }
    SL_UNROLL
    for (int i = 0; i < rows; i++) {
        float *row = c + (c_rows ? c_rows[first + i] : (first + i) * c_stride);
        SL_UNROLL
        for (int j = 0; j < vectors; j++)
            store_partial(row + j * LANES, sums[i][j], j + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void accumulate_outer_product(vec sums[][PANEL_VECTORS], const float *const *a, ptrdiff_t offset,
                                     const float *b, const int rows, const int vectors, const bool bf16_pairs)
{
    vec row[PANEL_VECTORS];
    SL_UNROLL
    for (int j = 0; j < vectors; j++)
        row[j] = load(b + j * LANES);
    SL_UNROLL
    for (int i = 0; i < rows; i++) {
        vec factor = bf16_pairs ? splat_bits(&a[i][offset]) : splat(a[i][offset]);
        SL_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] =
                bf16_pairs ? accumulate_bf16_dot(sums[i][j], factor, row[j]) : sums[i][j] + factor * row[j];
    }
    __asm__ volatile("" ::: "memory"); /* Hoisting the next iteration's loads would spill registers. */
}

INLINE void compute_tile(const gemm_args *p, ptrdiff_t first, const int rows, const int vectors,
                         const bool bf16_pairs)
{
    vec sums[MAX_TILE_ROWS][PANEL_VECTORS];
    const float *a[MAX_TILE_ROWS];
    SL_UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + (p->a_rows ? p->a_rows[first + i] : (first + i) * p->a_stride);
        SL_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = p->bias ? load(p->bias + j * LANES) : (vec){0};
    }
    const ptrdiff_t a_step = p->inner.a_step, b_step = p->inner.b_step;
    const ptrdiff_t unrolled = p->inner.count < MIN_UNROLLED_COUNT ? 0 : p->inner.count / 2,
                    tail = p->inner.count - 2 * unrolled;
    prefetch_cursor cursor =
        reserve_prefetch(p->prefetch, p->outer.count * p->middle.count * (unrolled + tail), p->b);
    for (ptrdiff_t outer = 0; outer < p->outer.count; outer++) {
        for (ptrdiff_t middle = 0; middle < p->middle.count; middle++) {
            ptrdiff_t offset = outer * p->outer.a_step + middle * p->middle.a_step;
            const float *b = p->b + outer * p->outer.b_step + middle * p->middle.b_step;
            for (ptrdiff_t remaining = unrolled; remaining;
                 remaining--, offset += 2 * a_step, b += 2 * b_step) {
                accumulate_outer_product(sums, a, offset, b, rows, vectors, bf16_pairs);
                prefetch_next(&cursor);
                accumulate_outer_product(sums, a, offset + a_step, b + b_step, rows, vectors, bf16_pairs);
            }
            for (ptrdiff_t remaining = tail; remaining; remaining--, offset += a_step, b += b_step) {
                accumulate_outer_product(sums, a, offset, b, rows, vectors, bf16_pairs);
                prefetch_next(&cursor);
            }
        }
    }
    store_tile(p, first, sums, rows, vectors);
}

INLINE void compute_panel(const gemm_args *p, const int vectors, const bool bf16_pairs)
{
    const int max_rows = (REGISTERS - vectors - 1) / vectors,
              tile_rows = SL_MIN(max_rows, MAX_TILE_ROWS) / 2 * 2;
    ptrdiff_t row = 0;
    for (; row + tile_rows <= p->rows; row += tile_rows)
        compute_tile(p, row, tile_rows, vectors, bf16_pairs);
    if (tile_rows > 4 && row + 4 <= p->rows) {
        compute_tile(p, row, 4, vectors, bf16_pairs);
        row += 4;
    }
    if (row + 2 <= p->rows) {
        compute_tile(p, row, 2, vectors, bf16_pairs);
        row += 2;
    }
    if (row < p->rows)
        compute_tile(p, row, 1, vectors, bf16_pairs);
}

/* Not inlined, so that each gets all the registers. */
#define DEFINE_MICROKERNEL(name, vectors, bf16_pairs)                                                        \
    static __attribute__((noinline)) void name(const gemm_args *p)                                           \
    {                                                                                                        \
        compute_panel(p, SL_MIN(vectors, PANEL_VECTORS), bf16_pairs);                                        \
    }
DEFINE_MICROKERNEL(multiply_fp32_1, 1, false)
DEFINE_MICROKERNEL(multiply_fp32_2, 2, false)
DEFINE_MICROKERNEL(multiply_fp32_3, 3, false)
DEFINE_MICROKERNEL(multiply_fp32_4, 4, false)
DEFINE_MICROKERNEL(multiply_bf16_1, 1, true)
DEFINE_MICROKERNEL(multiply_bf16_2, 2, true)
DEFINE_MICROKERNEL(multiply_bf16_3, 3, true)
DEFINE_MICROKERNEL(multiply_bf16_4, 4, true)

void run_microkernel(const gemm_args *p)
{
    static void (*const columns[2][4])(const gemm_args *) = {
        {multiply_fp32_1, multiply_fp32_2, multiply_fp32_3, PANEL_VECTORS == 4 ? multiply_fp32_4 : nullptr},
        {multiply_bf16_1, multiply_bf16_2, multiply_bf16_3, PANEL_VECTORS == 4 ? multiply_bf16_4 : nullptr}};
    columns[p->bf16_pairs][(p->columns - 1) / LANES](p);
}

panel_layout plan_panels(int columns)
{
    /* Equal panels are best. A last panel of one vector is worst: it does more loads than arithmetic. */
    int vectors = SL_DIV_UP(columns, LANES), width = SL_MIN(vectors, PANEL_VECTORS);
    if (width > 2 && vectors % width && (vectors % (width - 1) == 0 || vectors % width == 1))
        width--;
    return (panel_layout){.columns = columns, .width = width * LANES, .count = SL_DIV_UP(vectors, width)};
}
