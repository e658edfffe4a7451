"""Times a forward pass in OpenCV's dnn or in ONNX Runtime, from the files that torch_export.py wrote.

    inference_step.py NET.prototxt THREADS

Requests (see timing.serve_requests) come from stdin. A peer must first reproduce PyTorch's outputs.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from timing import Step, serve_requests

TOLERANCE = 1e-3


def create_opencv_step(net: Path, threads: int, images: Any, outputs: list[str]) -> Callable[[], Any]:
    import cv2

    cv2.setNumThreads(threads)
    model = cv2.dnn.readNetFromCaffe(str(net), str(net.with_suffix(".caffemodel")))

    def run_forward() -> Any:
        model.setInput(images)
        return model.forward(outputs)

    return run_forward


def create_onnx_runtime_step(net: Path, threads: int, images: Any, outputs: list[str]) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(net.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    return lambda: session.run(outputs, {"input": images})


def main(path: str, threads: str) -> None:
    net = Path(path)
    expected = dict(numpy.load(net.with_suffix(".npz")))
    images = expected.pop("input")

    def create_step(peer: str) -> Step:
        run_forward = {"opencv": create_opencv_step, "onnxruntime": create_onnx_runtime_step}[peer](
            net, int(threads), images, [*expected]
        )
        for (name, reference), actual in zip(expected.items(), run_forward(), strict=True):
            if not abs(actual.ravel() - reference.ravel()).max() <= TOLERANCE * abs(reference).max():
                raise RuntimeError(f"its {name} differs from PyTorch's")
        return run_forward

    serve_requests(create_step, sys.stdin)


if __name__ == "__main__":
    main(*sys.argv[1:])
