/* Launch sequences as CUDA graphs. The first run is eager, so that the libraries initialize outside a
 * capture. The second is captured, and every later run is one graph launch. */
#include "common/base/log.h"
#include "train/backend/cuda/gpu.h"

enum { CAPTURED_RUN = 1 };

static sl_cu_executable capture_graph(sl_gpu *gpu, const sl_launch_sequence *sequence)
{
    if (!SL_GPU_OK(gpu, cuStreamBeginCapture_v2(gpu->compute_stream, SL_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)))
        return nullptr;
    sequence->issue(sequence);
    sl_cu_graph graph = nullptr;
    sl_cu_executable executable = nullptr;
    sl_gpu_check(gpu, "cuStreamEndCapture", gpu->api.cuStreamEndCapture(gpu->compute_stream, &graph));
    bool instantiated = SL_GPU_OK(gpu, cuGraphInstantiateWithFlags(&executable, graph, 0));
    if (graph)
        gpu->api.cuGraphDestroy(graph);
    return instantiated ? executable : nullptr;
}

sl_status sl_gpu_replay(sl_device *device, sl_launch_sequence *sequence, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    if (gpu->status == SL_OK && sequence->run_count == CAPTURED_RUN) {
        sequence->captured_graph = capture_graph(gpu, sequence);
        /* Nothing ran, so nothing is lost. A real device error recurs in the eager run. */
        if (!sequence->captured_graph)
            sl_log("Continuing without a CUDA graph, which is slower: %s", gpu->failure.message);
        gpu->status = SL_OK;
    }
    sequence->run_count += sequence->run_count <= CAPTURED_RUN;
    if (sequence->captured_graph)
        SL_GPU(gpu, cuGraphLaunch(sequence->captured_graph, gpu->compute_stream));
    else
        sequence->issue(sequence);
    return sl_gpu_get_status(gpu, err);
}

void sl_gpu_release_sequence(sl_device *device, sl_launch_sequence *sequence)
{
    if (sequence->captured_graph)
        sl_gpu_make_current(device)->api.cuGraphExecDestroy(sequence->captured_graph);
    sequence->captured_graph = nullptr;
}
