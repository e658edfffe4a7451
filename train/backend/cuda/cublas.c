/* Matmul through cuBLAS. */
#include "train/backend/cuda/gpu.h"

/* What NVIDIA recommends for its largest GPUs. With a workspace of ours, cuBLAS allocates nothing later. */
enum { WORKSPACE_BYTES = 32 << 20 };

void sl_cublas_open(sl_gpu *gpu)
{
    SL_GPU(gpu, cublasCreate_v2(&gpu->cublas));
    SL_GPU(gpu, cuMemAlloc_v2(&gpu->cublas_workspace, WORKSPACE_BYTES));
    SL_GPU(gpu,
           cublasSetStream_v2(gpu->cublas, gpu->compute_stream)); /* First, since it resets the workspace. */
    SL_GPU(gpu,
           cublasSetWorkspace_v2(gpu->cublas, sl_gpu_to_pointer(gpu->cublas_workspace), WORKSPACE_BYTES));
}

void sl_cublas_close(sl_gpu *gpu)
{
    if (gpu->cublas)
        gpu->api.cublasDestroy_v2(gpu->cublas);
    if (gpu->cublas_workspace)
        gpu->api.cuMemFree_v2(gpu->cublas_workspace);
}

/* cuBLAS is column-major, so it sees our matrices transposed: y' = b' a'. */
static void run_matmul(const sl_call *call)
{
    static const unsigned compute_types[] = {[SL_FP32] = SL_CUBLAS_COMPUTE_32F,
                                             [SL_TF32] = SL_CUBLAS_COMPUTE_32F_FAST_TF32,
                                             [SL_BF16] = SL_CUBLAS_COMPUTE_32F_FAST_16BF};
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    const sl_matmul *p = &call->op->matmul;
    const float one = 1, zero = 0;
    SL_GPU(gpu, cublasGemmEx(gpu->cublas, p->transpose_b ? SL_CUBLAS_OP_T : SL_CUBLAS_OP_N,
                             p->transpose_a ? SL_CUBLAS_OP_T : SL_CUBLAS_OP_N, p->n, p->m, p->k, &one,
                             call->in[1], SL_CUDA_R_32F, p->transpose_b ? p->k : p->n, call->in[0],
                             SL_CUDA_R_32F, p->transpose_a ? p->m : p->k, &zero, call->out[0], SL_CUDA_R_32F,
                             p->n, compute_types[gpu->format], SL_CUBLAS_GEMM_DEFAULT));
    sl_gpu_run_epilogue(call, call->in[2], (size_t)p->n, nullptr);
}

const sl_kernel sl_cublas_kernel = {.name = "cublas", .run = run_matmul};
