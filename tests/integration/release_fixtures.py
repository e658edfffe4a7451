"""Stores and snapshots that a release wrote, with the results that it computed from them.

To add a release, build it and run:

    SHARDLINE_BUILD=ITS_BUILD_DIRECTORY python3 tests/integration/release_fixtures.py ITS_NAME

Never regenerate a fixture with a later version: users hold files that the release itself wrote.
"""

import hashlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from detection_fixtures import ADAM, CLASS_NAMES, DETECTIONS, DETECTOR, EVALUATION, import_scenes
from programs import ROOT, Program
from synthetic import generate_stripes
from training_fixtures import NET, SOLVER, Project, format_solver, parse_logged_values

FIXTURE_DIRECTORY = ROOT / "tests/data/releases"
TASKS = ("classification", "detection")
BACKENDS = ("lmdb", "leveldb")
SNAPSHOT_ITERATION = 30
STEP_COUNT = 4


def read_store_contents(dbtool: Program, store: str) -> dict[str, Any]:
    info, records = dbtool("info", store, "--json").json(), dbtool("ls", store, "--json").json()
    values = b"".join(dbtool("get", store, index, "-", "--raw").output for index in range(len(records)))
    return {
        "verified": dbtool("verify", store, "--deep", "--json").json()["records"],
        "info": {name: info[name] for name in ("records", "classes", "boxes", "shards")},
        "records": records,
        "sha256": hashlib.sha256(values).hexdigest(),
    }


def run_solver(train: Program, task: str, store: str, *args: object) -> str:
    """Returns the log."""
    return train("--solver", f"{task}.solver", "--train-data", store, "--threads", 1, *args).stderr


def compute_training_results(train: Program, task: str, store: str) -> dict[str, dict[str, float]]:
    """The losses when fine-tuning and when resuming, and the scores of the snapshot's weights."""
    snapshot = f"{task}_iter_{SNAPSHOT_ITERATION}"
    weights = ("--weights", f"{snapshot}.caffemodel")
    runs = {
        "fine_tuned": (*weights, "--max-iter", STEP_COUNT),
        "resumed": ("--snapshot", f"{snapshot}.solverstate", "--max-iter", SNAPSHOT_ITERATION + STEP_COUNT),
    }
    results = {}
    for name, options in runs.items():
        losses = parse_logged_values(
            run_solver(train, task, store, *options, "--out", f"{store}-{name}"), "loss"
        )
        results[name] = {str(iteration): loss for iteration, loss in losses.items()}
    scores = train("test", "--model", f"{task}.prototxt", *weights, "--test-data", store, "--json").json()
    metrics = ("mAP",) if task == "detection" else ("accuracy", "loss")
    return results | {"scores": {name: scores[name] for name in metrics}}


def write_stores_and_snapshots(project: Project) -> None:
    """Each classification store has two shards of raw records; each detection store has image files."""
    for seed in range(2):
        generate_stripes(5, seed=seed).write_idx(project.directory / f"idx{seed}")
    import_scenes(project, "boxes", CLASS_NAMES[:2], count=5)
    for backend in BACKENDS:
        project.dbtool("import", "idx0", f"classification-{backend}", "--backend", backend)
        project.dbtool("import", "idx1", f"classification-{backend}", "--backend", backend, "--append")
        project.dbtool("import", "boxes-source", f"detection-{backend}", "--backend", backend)
    detector = DETECTOR.replace("num_output: 16", "num_output: 3") + DETECTIONS + EVALUATION
    adam = ADAM | {"delta": 1e-3}  # The default would magnify the rounding of gradients near zero.
    for task, net, settings in zip(TASKS, (NET, detector), ({"base_lr": 0.005}, adam), strict=True):
        project.write_file(f"{task}.prototxt", net)
        names = {"net": f'"{task}.prototxt"', "snapshot_prefix": f'"{task}"'}
        project.write_file(f"{task}.solver", format_solver(SOLVER | settings | names | {"display": 1}))
        run_solver(project.train, task, f"{task}-lmdb", "--max-iter", SNAPSHOT_ITERATION)


def clear_metadata(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def create_fixture(release: str, directory: Path) -> None:
    project = Project(Program("train", directory), Program("dbtool", directory))
    write_stores_and_snapshots(project)
    with tarfile.open(FIXTURE_DIRECTORY / f"{release}.tar.xz", "x:xz") as archive:
        for name in project.list_files("classification*") + project.list_files("detection*"):
            archive.add(directory / name, name, filter=clear_metadata)
        expected = {
            f"{task}-{backend}": {
                "contents": read_store_contents(project.dbtool, f"{task}-{backend}"),
                "training": compute_training_results(project.train, task, f"{task}-{backend}"),
            }
            for task in TASKS
            for backend in BACKENDS
        }
        project.write_file("expected.json", json.dumps(expected, indent=1))
        archive.add(directory / "expected.json", "expected.json", filter=clear_metadata)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_fixture(sys.argv[1], Path(temporary_directory))
