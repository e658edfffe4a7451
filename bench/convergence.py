"""Trains cifar10_quick on Fashion-MNIST from one seed with each precision and algorithm; prints scores."""

import argparse
import json
import tempfile
from pathlib import Path

import cpu_info
from processes import run_command
from table import StreamingTable

NET = Path(__file__).resolve().parent / "nets/cifar10_quick.prototxt"
SOLVER = 'base_lr: 0.03 lr_policy: "poly" power: 1 momentum: 0.9 weight_decay: 0.0005 snapshot_prefix: "net"'
ACCURACY = 'layer { name: "accuracy" type: "Accuracy" bottom: "ip2" bottom: "label" top: "accuracy" }'
BF16 = ["--precision", "bf16", *([] if cpu_info.has_feature("avx512_bf16") else ["--backend", "avx2"])]
MODES = {
    "float32, direct": ["--no-winograd"],
    "float32, Winograd": [],
    "bf16, Winograd": BF16,
    "bf16, direct": [*BF16, "--no-winograd"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=NET.parents[2] / "build", help="the build directory")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=int, default=1200, help="default: 1200, two epochs")
    options = parser.parse_args()
    bin_directory = options.build.resolve() / "bin"
    table = StreamingTable("Fashion-MNIST's 10,000 test images", "arithmetic".ljust(17), "accuracy", "loss  ")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        run_command(bin_directory / "dbtool", "import", options.data, directory / "data")
        (directory / "solver.prototxt").write_text(f'net: "{NET}" max_iter: {options.steps} {SOLVER}')
        (directory / "test.prototxt").write_text(
            NET.read_text().replace("include { phase: TRAIN }", "") + ACCURACY
        )
        command = [
            bin_directory / "train",
            "--solver",
            directory / "solver.prototxt",
            "--out",
            directory,
            "--json",
        ]
        command += ["--train-data", directory / "data/train", "--test-data", directory / "data/test"]
        for name, flags in MODES.items():
            scores = json.loads(
                run_command(*command, "--test-model", directory / "test.prototxt", *flags).stdout
            )["tests"][0]
            table.add_row(name, f"{scores['accuracy']:.4f}", f"{scores['loss']:.4f}")


if __name__ == "__main__":
    main()
