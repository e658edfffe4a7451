"""`run_onnx.py MODEL FEEDS.json` checks a model, runs it in ONNX Runtime and prints the results as JSON.

It runs in the environment that tools/onnx-runtime makes. FEEDS.json has a list of runs, each a shape and
values for every input.
"""

import json
import sys
from pathlib import Path

import numpy
import onnx  # type: ignore[import-not-found]
import onnxruntime


def main(path: str, feeds: str) -> None:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    runs = []
    for inputs in json.loads(Path(feeds).read_text()):
        arrays = [numpy.array(values, "float32").reshape(shape) for shape, values in inputs]
        results = session.run(
            None, {port.name: x for port, x in zip(session.get_inputs(), arrays, strict=True)}
        )
        runs.append({name: [y.shape, y.ravel().tolist()] for name, y in zip(names, results, strict=True)})
    metadata = session.get_modelmeta().custom_metadata_map
    report = {
        "inputs": {port.name: port.shape for port in session.get_inputs()},
        "outputs": {port.name: port.shape for port in session.get_outputs()},
        "metadata": {key: json.loads(text) for key, text in metadata.items()},
        "nodes": [node.op_type for node in onnx.load(path).graph.node],
        "runs": runs,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
