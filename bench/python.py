"""Times the Python package: its loader beside torchvision's and beside the command, and then single calls.

It re-executes itself in a Python that has torchvision, and uses the package from the checkout.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import peers
from loader import BENCH_DIRECTORY, make_stores

import dbtool

IMAGE_COUNT = 1920


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    dbtool.add_common_arguments(parser)
    parser.add_argument("--only", choices=["loader", "calls"])
    parser.add_argument("--count", type=int, default=IMAGE_COUNT, help="images in an epoch")
    args = parser.parse_args()
    python = peers.install_torchvision_python()
    if Path(sys.executable).resolve() != python.resolve():
        os.execv(python, [str(python), *sys.argv])
    os.environ["SHARDLINE_LIBRARY"] = str(args.build.resolve() / "lib/libshardline.so.0")
    sys.path.append(str(BENCH_DIRECTORY.parent / "python"))
    import python_calls
    import python_loaders

    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.build.resolve()) as directory:
        bench = dbtool.Bench(args.build.resolve() / "bin/dbtool", Path(directory), args.rounds)
        images = make_stores(bench, dbtool.find_jpegs(bench, args.photos), args.count)
        if args.only != "calls":
            python_loaders.compare_with_torchvision(bench, images)
            python_loaders.compare_with_command(bench)
        if args.only != "loader":
            python_calls.time_calls(bench, images)


if __name__ == "__main__":
    main()
