/* cuBLAS: column-major float GEMM. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

#define HANDLE "cuBLAS handle"

struct cublasContext {
    sim_object object;
    sl_cu_stream stream;
    sim_span workspace;
};

typedef struct gemm_arguments {
    size_t m, n, k, lda, ldb, ldc;
    bool transpose_a, transpose_b;
    float alpha, beta;
    int mantissa_bits;
} gemm_arguments;

unsigned cublasGetProperty(unsigned property, int *value)
{
    SIM_ENTER(cublasGetProperty, SIM_NO_PRECONDITION);
    *value = property == SL_MAJOR_VERSION ? 13 : 99;
    return 0;
}

const char *cublasGetStatusString(unsigned status)
{
    return status ? "simulated failure" : "success";
}

unsigned cublasCreate_v2(sl_cublas *handle)
{
    SIM_ENTER(cublasCreate_v2, SIM_NO_CAPTURE);
    *handle = sim_create_object(HANDLE, sim_get_current_device(), sizeof **handle);
    return 0;
}

unsigned cublasDestroy_v2(sl_cublas handle)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cublasDestroy_v2, SIM_NO_CAPTURE);
    sim_destroy_object(handle, HANDLE);
    return status;
}

/* As documented, this also resets the workspace. */
unsigned cublasSetStream_v2(sl_cublas handle, sl_cu_stream stream)
{
    SIM_ENTER(cublasSetStream_v2, SIM_CONTEXT);
    sim_check_handle(handle, HANDLE);
    handle->stream = sim_check_handle(stream, "stream");
    handle->workspace = (sim_span){0};
    return 0;
}

unsigned cublasSetWorkspace_v2(sl_cublas handle, void *workspace, size_t bytes)
{
    SIM_ENTER(cublasSetWorkspace_v2, SIM_CONTEXT);
    sim_check_handle(handle, HANDLE);
    handle->workspace = (sim_span){(uintptr_t)workspace, bytes, 256, .written = true};
    sim_access_span("the workspace", &handle->workspace, nullptr);
    return 0;
}

static void run_gemm(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    const gemm_arguments *p = work->arguments;
    if (pointers[3]) /* Enough poison to expose a shared workspace. */
        memset(pointers[3], SIM_POISON, SL_MIN(work->spans[3].bytes, 4096));
    float *a = sim_load_rounded(pointers[0], SL_CUDNN_DATA_FLOAT, work->spans[0].bytes / sizeof *a,
                                p->mantissa_bits);
    float *b = sim_load_rounded(pointers[1], SL_CUDNN_DATA_FLOAT, work->spans[1].bytes / sizeof *b,
                                p->mantissa_bits);
    size_t a_stride = p->transpose_a ? 1 : p->lda, b_stride = p->transpose_b ? p->ldb : 1;
    for (size_t j = 0; j < p->n; j++)
        for (size_t i = 0; i < p->m; i++) {
            const float *row = a + (p->transpose_a ? i * p->lda : i);
            const float *column = b + (p->transpose_b ? j : j * p->ldb);
            float sum = 0;
            for (size_t l = 0; l < p->k; l++)
                sum += row[l * a_stride] * column[l * b_stride];
            sim_store_scaled(pointers[2], SL_CUDNN_DATA_FLOAT, i + j * p->ldc, sum, p->alpha, p->beta);
        }
    free(a);
    free(b);
}

static sim_span get_matrix_span(const void *start, int rows, int columns, int leading_dimension, bool written)
{
    SIM_REQUIRE(start && rows > 0 && columns > 0, "an empty matrix");
    SIM_REQUIRE(leading_dimension >= rows, "a leading dimension of %d for %d rows", leading_dimension, rows);
    size_t bytes = ((size_t)(columns - 1) * (size_t)leading_dimension + (size_t)rows) * sizeof(float);
    return (sim_span){(uintptr_t)start, bytes, 16, .written = written};
}

static int get_mantissa_bits(unsigned compute)
{
    SIM_REQUIRE(compute == SL_CUBLAS_COMPUTE_32F || compute == SL_CUBLAS_COMPUTE_32F_FAST_TF32 ||
                    compute == SL_CUBLAS_COMPUTE_32F_FAST_16BF,
                "compute type %u is not simulated", compute);
    if (compute == SL_CUBLAS_COMPUTE_32F || sim_get_architecture(sim_get_current_device()) < 80)
        return SIM_FP32_BITS;
    return compute == SL_CUBLAS_COMPUTE_32F_FAST_TF32 ? SIM_TF32_BITS : SIM_BF16_BITS;
}

unsigned cublasGemmEx(sl_cublas handle, unsigned op_a, unsigned op_b, int m, int n, int k, const void *alpha,
                      const void *a, unsigned a_type, int lda, const void *b, unsigned b_type, int ldb,
                      const void *beta, void *c, unsigned c_type, int ldc, unsigned compute, int algorithm)
{
    SIM_ENTER(cublasGemmEx, SIM_CONTEXT);
    sim_check_handle(handle, HANDLE);
    SIM_REQUIRE(op_a <= SL_CUBLAS_OP_T && op_b <= SL_CUBLAS_OP_T && algorithm == SL_CUBLAS_GEMM_DEFAULT &&
                    a_type == SL_CUDA_R_32F && b_type == SL_CUDA_R_32F && c_type == SL_CUDA_R_32F,
                "these settings are not simulated");
    SIM_REQUIRE(handle->workspace.start || !sim_is_stream_capturing(handle->stream),
                "without a workspace, the graph would allocate one");
    gemm_arguments p = {m,
                        n,
                        k,
                        lda,
                        ldb,
                        ldc,
                        op_a,
                        op_b,
                        *(const float *)alpha,
                        *(const float *)beta,
                        get_mantissa_bits(compute)};
    sim_work work = {"a GEMM",
                     run_gemm,
                     {get_matrix_span(a, op_a ? k : m, op_a ? m : k, lda, false),
                      get_matrix_span(b, op_b ? n : k, op_b ? k : n, ldb, false),
                      get_matrix_span(c, m, n, ldc, true), handle->workspace},
                     handle,
                     HANDLE,
                     &p,
                     sizeof p,
                     nullptr};
    sim_check_no_aliasing(&work);
    sim_submit(handle->stream, &work);
    return 0;
}
