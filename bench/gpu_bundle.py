"""Packs the GPU check for a Linux machine that has CUDA and PyTorch, but none of our libraries."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_correctness import DETECTOR_FILES
from gpu_speed import NETS

ROOT = Path(__file__).resolve().parent.parent
NAME = "shardline-gpu-check"
MAX_BUNDLE_BYTES = 50_000_000
PROGRAMS = ["bin/train", "bin/dbtool", "tests/unit/train/backend/cuda/ops_test"]
# glibc's libraries work only with the dynamic loader that they came with.
GLIBC = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so")
LAUNCHER = """#!/bin/sh
# PYTHON names the interpreter that has PyTorch. --help lists the options.
here=$(cd "$(dirname "$0")" && pwd)
exec "${PYTHON:-python3}" "$here/bench/gpu_check.py" --libraries "$here/lib" "$@"
"""


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def pack_program(program: Path, target: Path, libraries: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-debug", "-o", target, program], check=True)
    ldd_output = subprocess.run(["ldd", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", ldd_output):
        if not GLIBC.match(Path(name).name):
            copy_file(Path(path), libraries / name)


def pack_nets(nets_directory: Path, directory: Path) -> None:
    for net in NETS:
        source = net.find_file(nets_directory)
        if not source:
            print(
                f"{nets_directory / net.file} is absent, so the check will skip {net.name}", file=sys.stderr
            )
        elif source == nets_directory / net.file:
            for file in [source, *source.parent.glob("LICENSE*")]:
                copy_file(file, directory / file.relative_to(nets_directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, required=True, help="the build directory, which gets the bundle"
    )
    parser.add_argument(
        "--nets", type=Path, required=True, help="the directory that holds ssd300/ and the other nets"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary) / NAME
        for program in PROGRAMS:
            pack_program(options.build / program, directory / "build" / program, directory / "lib")
        for file in [*ROOT.glob("bench/*.py"), *ROOT.glob("bench/nets/*"), *DETECTOR_FILES]:
            copy_file(file, directory / file.relative_to(ROOT))
        pack_nets(options.nets, directory / "nets")
        (directory / "gpu-check").write_text(LAUNCHER)
        (directory / "gpu-check").chmod(0o755)
        bundle = Path(shutil.make_archive(str(options.build / NAME), "gztar", temporary, NAME))
    size = bundle.stat().st_size
    if size >= MAX_BUNDLE_BYTES:
        sys.exit(f"{bundle} has {size:,} bytes, and the limit is {MAX_BUNDLE_BYTES:,}")
    print(f"{bundle}: {size / 1e6:.0f} MB. To run it: tar xf {bundle.name} && {NAME}/gpu-check")


if __name__ == "__main__":
    main()
