"""Times Caffe nets' training steps in PyTorch on a GPU. Run by gpu_check.py.

    torch_gpu.py cuda:N|cpu

Each line on stdin is a JSON list of a net, its input's shape and a precision. Each mode responds with a line
of JSON as soon as it has been timed, and an empty object ends the response.
"""

import gc
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch_net import Trainer

WARM_UP_STEPS, ROUNDS, ROUND_SECONDS = 3, 3, 0.1
Step = Callable[[], None]


def time_steady_state(step: Step) -> float:
    """Steps are queued back to back, as in training, and the device is waited for once in each round."""

    def time_steps(count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    time_steps(WARM_UP_STEPS)
    count = max(2, round(ROUND_SECONDS / time_steps(2)))
    return 1000 * statistics.median(time_steps(count) for _ in range(ROUNDS))


def capture_graph(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step()
    replay: Step = graph.replay
    return replay


def make_trainer(net: str, shape: list[int], precision: str, channels_last: bool, device: str) -> Trainer:
    torch.backends.cudnn.benchmark = False  # The tiny batch used for shape inference is not worth tuning for.
    trainer = Trainer(Path(net), tuple(shape), channels_last, device)
    torch.backends.cudnn.benchmark = True
    if precision == "bf16":
        # Casts that autocast keeps from one step to the next cannot be captured.
        autocast = torch.autocast(torch.device(device).type, torch.bfloat16, cache_enabled=False)
        trainer.compute_loss = autocast(trainer.compute_loss)
    return trainer


def time_modes(device: str, net: str, shape: list[int], precision: str) -> Iterator[tuple[str, float]]:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    for layout in ("channels-last", "NCHW"):
        step = make_trainer(net, shape, precision, layout == "channels-last", device).step
        yield f"{layout}, eager", time_steady_state(step)
        yield f"{layout}, graph", time_steady_state(capture_graph(step))
        del step
        gc.collect()
        torch.cuda.empty_cache()  # Our own program runs next, on the same GPU.


def dry_run_on_cpu(net: str, shape: list[int], precision: str) -> Iterator[tuple[str, float]]:
    trainer = make_trainer(net, shape, precision, True, "cpu")
    start = time.perf_counter()
    trainer.step()
    yield "one step on the CPU", 1000 * (time.perf_counter() - start)


def main(device: str) -> None:
    if device != "cpu":
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", file=sys.stderr)
    for request in sys.stdin:
        job = json.loads(request)
        for mode, ms in dry_run_on_cpu(*job) if device == "cpu" else time_modes(device, *job):
            print(json.dumps({mode: ms}), flush=True)
        print("{}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
