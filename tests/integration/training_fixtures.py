"""A tiny net, its stores and its solver, for the tests of `train`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import Program, Result
from synthetic import generate_stripes

DATA_LAYERS = """
layer { name: "data" type: "Data" top: "data" top: "label" include { phase: TRAIN }
        transform_param { scale: 0.004 crop_size: 7 mirror: true }
        data_param { source: "store/train" batch_size: 8 } }
layer { name: "data" type: "Data" top: "data" top: "label" include { phase: TEST }
        transform_param { scale: 0.004 crop_size: 7 }
        data_param { source: "store/test" batch_size: 8 } }
"""
FEATURES = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.2 } }
"""
CLASSIFIER = """
layer { name: "scores" type: "InnerProduct" bottom: "conv" top: "scores"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy"
        include { phase: TEST } }
"""
NET = DATA_LAYERS + FEATURES + CLASSIFIER
# Nothing in it depends on how records are grouped into batches.
LINEAR_NET = DATA_LAYERS + CLASSIFIER.replace('"conv"', '"data"')

SOLVER: dict[str, Any] = {
    "net": '"net.prototxt"',
    "base_lr": 0.05,
    "momentum": 0.9,
    "lr_policy": '"fixed"',
    "max_iter": 20,
    "display": 1,
    "snapshot_prefix": '"tiny"',
}


def parse_logged_values(log: str, name: str) -> dict[int, float]:
    """Returns the loss or lr by iteration, from our log or Caffe's."""
    lines = re.findall(rf"Iteration (\d+)(?: \(.*\))?, {name} = (\S+)", log)
    return {int(iteration): float(value) for iteration, value in lines}


def format_solver(fields: dict[str, Any]) -> str:
    """A list repeats its field, and None leaves it out."""
    return "".join(
        f"{name}: {value}\n"
        for name, values in fields.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    )


@dataclass(frozen=True)
class Project:
    """A directory with net.prototxt, store/train (100 records) and store/test (30)."""

    train: Program
    dbtool: Program

    @property
    def directory(self) -> Path:
        return self.train.directory

    def create_inputs(self) -> "Project":
        generate_stripes(100).write_idx(self.directory / "idx", "train")
        generate_stripes(30, seed=1).write_idx(self.directory / "idx", "t10k")
        self.dbtool("import", "idx", "store")
        self.write_file("net.prototxt", NET)
        return self

    def write_file(self, name: str, text: str) -> str:
        (self.directory / name).write_text(text)
        return name

    def read_file(self, name: str) -> bytes:
        return (self.directory / name).read_bytes()

    def list_files(self, pattern: str) -> list[str]:
        return sorted(path.name for path in self.directory.glob(pattern))

    def write_solver(self, **fields: Any) -> str:
        return self.write_file("solver.prototxt", format_solver(SOLVER | fields))

    def run_solver(self, *args: object, **fields: Any) -> Result:
        return self.train("--solver", self.write_solver(**fields), *args)

    def expect_solver_error(self, *args: object, **fields: Any) -> str:
        return self.train.expect_error("--solver", self.write_solver(**fields), *args)

    def score_weights(self, weights: str, *args: object) -> Any:
        return self.train("test", "--model", "net.prototxt", "--weights", weights, "--json", *args).json()
