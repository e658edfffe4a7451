"""Writes a file of random cases with stock Caffe's results, for random_test.c. It needs pycaffe."""

import argparse
import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import numpy
from random_layers import generate_case
from record_caffe import caffe, caffe_pb2, format_results_line, parse_net, run_case

HEADING = "# Random nets and solvers with stock Caffe's results, written by record_random.py."
UNSTABLE, ABORTED = "unstable", "aborted"
PERTURBATION = 1e-5
NEEDS_FILES = {"Data", "ImageData", "WindowData", "HDF5Data", "HDF5Output", "Python"}
# Fillers draw other random numbers, and the rest need files or only log.
UNCOMPARED = ("filler", "source", "debug_info", "transform_param", "blobs")


def record_case(seed: int) -> str:
    """The case with its results, unless rounding alone could change them.

    Only Caffe can determine that. It runs again with all values perturbed up, then down. Where
    the results are smooth the two changes cancel; at a kink, a near tie or amplified noise they do not.
    Exact ties, such as those between a ReLU's zeros, survive the perturbation and are compared.
    """
    text = generate_case(seed)
    results, above, below = (
        run_case(text, perturbation) for perturbation in (0, PERTURBATION, -PERTURBATION)
    )
    for index, values in enumerate(results):
        norm = numpy.linalg.norm(values)
        tolerance = 1e-4 * (1 + norm)  # As in cases.c.
        curvature = numpy.linalg.norm(above[index] + below[index] - 2 * values)
        slope = numpy.linalg.norm(above[index] - below[index])
        if not (norm < 1e4 and curvature < tolerance / 4 and slope < tolerance * 10):
            return UNSTABLE
    return text + format_results_line(results)


def record_cases(seeds: range) -> "list[str]":
    """Caffe aborts on an unsupported net, so it runs in a child process, restarted at the next seed."""
    cases: list[str] = []
    while len(cases) < len(seeds):
        with tempfile.TemporaryFile("w+") as file:
            if os.fork() == 0:
                try:
                    for seed in seeds[len(cases) :]:
                        print(record_case(seed), end="\0", file=file, flush=True)
                except Exception:
                    traceback.print_exc()
                os._exit(0)
            os.wait()
            file.seek(0)
            cases += file.read().split("\0")[:-1]
        if len(cases) < len(seeds):
            print(f"Caffe aborted on seed {seeds[len(cases)]}", file=sys.stderr)
            cases.append(ABORTED)
    return cases


def list_features(case: str) -> "Iterator[str]":
    """The layer types of a case, the fields that it sets, and the choices that it makes for each type."""
    for layer in parse_net(case).layer:
        yield layer.type
        yield f"{layer.type} with {len(layer.bottom)} bottoms and {len(layer.top)} tops"
        for field, value in layer.ListFields():
            yield field.full_name
            for inner, choice in value.ListFields() if field.name.endswith("_param") else []:
                yield inner.full_name
                yield f"{layer.type} {inner.name} {choice if inner.enum_type else ''}"


def find_missing_features(covered: "set[str]") -> "list[str]":
    required: list[Any] = sorted(set(caffe.layer_type_list()) - NEEDS_FILES)
    for field in caffe_pb2.LayerParameter.DESCRIPTOR.fields:
        block = field.message_type if field.name.endswith("_param") else None
        if field.name not in UNCOMPARED and not (block and block.name[: -len("Parameter")] in NEEDS_FILES):
            required += [inner.full_name for inner in (block.fields if block else [field])]
    return [name for name in required if name not in covered and not name.endswith(UNCOMPARED)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=3000, help="how many seeds")
    parser.add_argument("--sample", type=int, help="keep this many cases, and later ones that add a feature")
    options = parser.parse_args()
    numpy.seterr(all="ignore")
    cases = record_cases(range(options.first, options.first + options.count))
    kept: list[str] = []
    covered: set[str] = set()
    for case in cases:
        if case not in (UNSTABLE, ABORTED):
            novel = set(list_features(case)) - covered
            covered |= novel
            kept += [case] if novel or options.sample is None or len(kept) < options.sample else []
    options.path.write_text("\n\n".join([HEADING, *kept]) + "\n")
    counts = Counter(cases)
    print(
        f"Wrote {len(kept)} cases; {counts[UNSTABLE]} were unstable in Caffe and {counts[ABORTED]} aborted it"
    )
    if find_missing_features(covered):
        sys.exit("No case has " + ", ".join(find_missing_features(covered)))


if __name__ == "__main__":
    main()
