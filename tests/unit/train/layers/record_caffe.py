"""Records what stock Caffe computes for the cases that cases.h describes.

Run it with a Python that has pycaffe, which may be as old as 3.6. On its own, it updates nets.txt.
"""

import os

os.environ.update(GLOG_minloglevel="2", OPENBLAS_NUM_THREADS="1")  # Read as Caffe loads.

import math
import re
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import caffe  # type: ignore[import-not-found]
import numpy
from caffe.proto import caffe_pb2  # type: ignore[import-not-found]
from google.protobuf import text_format

RECORDED, SOLVER, STEPS = "#=", "#!", 5


@lru_cache(maxsize=4096)
def generate_pattern(stream: int, count: int) -> Any:
    """The values of test_generate_pattern() in test_net.c."""
    uint64 = numpy.uint64
    bits = uint64(stream) + numpy.arange(1, count + 1, dtype=uint64) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> uint64(31)) >> uint64(40)) / 2**23 - 1


def compute_digest(values: Any) -> float:
    """One number that depends on every value and on their order."""
    return float(values.dot(generate_pattern(99, values.size)))


def format_results_line(results: "list[Any]") -> str:
    return "\n" + RECORDED + "".join(f" {compute_digest(values):.7g}" for values in results)


def flatten_array(array: Any) -> Any:
    return numpy.array(array, dtype=float).ravel()


def convert_to_stock_caffe(text: str) -> str:
    """Where a line is marked as not in Caffe, those that start with "#:" stand for it."""
    return re.sub(r"^.*# Not in Caffe.*$|^#:", "", text, flags=re.MULTILINE)


@lru_cache(maxsize=1)
def parse_net(text: str) -> Any:
    return text_format.Merge(convert_to_stock_caffe(text), caffe_pb2.NetParameter())


class Case:
    def __init__(self, text: str) -> None:
        self.definition = parse_net(text)
        self.settings = text.partition(SOLVER)[2]
        with tempfile.TemporaryDirectory() as directory:
            net, solver = Path(directory, "net"), Path(directory, "solver")
            net.write_text(convert_to_stock_caffe(text))
            solver.write_text(f"net: '{net}' solver_mode: CPU {self.settings}")
            self.solver = caffe.get_solver(str(solver))
        self.net = self.solver.net
        self.layers = [layer for layer in self.definition.layer if layer.name in self.net.layer_dict]
        input_tops = [
            top for layer in self.layers if layer.type in ("Input", "MemoryData") for top in layer.top
        ]
        self.inputs = [*self.definition.input, *input_tops]
        self.parameters = self.list_distinct_parameters()

    def list_distinct_parameters(self) -> "list[tuple[Any, str, bool]]":
        """Each blob once, with its layer's type and whether it is trained."""
        parameters = []
        names = set()
        for layer in self.layers:
            for index, blob in enumerate(self.net.params.get(layer.name, [])):
                spec = layer.param[index] if index < len(layer.param) else caffe_pb2.ParamSpec()
                if not spec.name or spec.name not in names:
                    parameters.append((blob, layer.type, spec.lr_mult != 0))
                names.add(spec.name)
        return parameters

    def list_outputs(self) -> "list[str]":
        """The blobs that no layer reads or that have a loss weight."""
        unread, weighted = set(), set()
        for layer in self.layers:
            unread = unread.difference(layer.bottom).union(layer.top)
            weighted |= {layer.top[index] for index, weight in enumerate(layer.loss_weight) if weight}
        return sorted(unread | weighted)

    def fill_blobs(self, perturbation: float) -> None:
        """As fill() in cases.c, but each real value moves by up to `perturbation` of its magnitude."""
        for index, name in enumerate(self.inputs):
            blob = self.net.blobs[name]
            values = generate_pattern(index, blob.count)
            match = re.match(r"below(\d+)", name)
            limit = 3 if name == "label" else int(match.group(1)) if match else 0
            integers = numpy.floor((values + 1) / 2 * limit)
            blob.data.flat = (
                integers
                if limit
                else values * (1 + perturbation * generate_pattern(1000 + index, blob.count))
            )
        if self.layers[0].type == "MemoryData":
            self.net.set_input_arrays(*(self.net.blobs[top].data.copy() for top in self.layers[0].top))
        for index, (blob, layer_type, _) in enumerate(self.parameters):
            values = generate_pattern(100 + index, blob.count) + (1.5 if layer_type == "BatchNorm" else 0)
            values *= min(1, 2 / math.sqrt(numpy.prod(blob.data.shape[1:])))
            blob.data.flat = values * (1 + perturbation * generate_pattern(2000 + index, blob.count))


def run_case(text: str, perturbation: float = 0) -> "list[Any]":
    """The results, in the order of test_case_run() in cases.c."""
    case = Case(text)
    case.fill_blobs(perturbation)
    net, last = case.net, len(case.net.layers) - 1
    results = [flatten_array(net._forward(0, last))] + [
        flatten_array(net.blobs[name].data) for name in case.list_outputs()
    ]
    net._backward(last, 0)
    if case.definition.force_backward:
        results += [flatten_array(net.blobs[name].diff) for name in case.inputs]
    before = [flatten_array(blob.data) for blob, _, _ in case.parameters]
    for index, (blob, _, trained) in enumerate(case.parameters):
        results += [before[index], flatten_array(blob.diff) * trained]
    if case.settings:
        case.solver.step(STEPS)
        results += [
            flatten_array(blob.data) - before[index] for index, (blob, _, _) in enumerate(case.parameters)
        ]
    return results


def main() -> None:
    path = Path(__file__).with_name("nets.txt")
    probe, *nets = path.read_text().strip().split("\n\n")
    paragraphs = [probe]
    for net in nets:
        text = net.partition("\n" + RECORDED)[0]
        if "# Not recorded" not in text:
            text += format_results_line(run_case(text + "\n" + probe if "top: 'y'" in text else text))
        paragraphs.append(text)
    path.write_text("\n\n".join(paragraphs) + "\n")


if __name__ == "__main__":
    main()
