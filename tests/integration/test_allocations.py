"""After any allocation failure, a command gives the correct result, or an error and no partial output.

Each command gets a seeded sample of SHARDLINE_ALLOCATION_TRIALS failures, or every one if it has no more.
`make test-allocations` raises that number.
"""

import os
import platform
import random
import re
import shutil
import signal
import subprocess
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from databases import create_gray_png
from detection_fixtures import DETECTIONS, DETECTOR, EVALUATION, import_scenes
from import_inputs import read_files, write_voc
from layouts import IMAGE, YOLO_BOX, format_coco_json, write_files
from programs import BUILD, RUNNER, SANITIZED, Program
from training_fixtures import Project

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or bool(RUNNER) or SANITIZED, reason="needs glibc's own allocator"
)
MAX_INJECTIONS = int(os.environ.get("SHARDLINE_ALLOCATION_TRIALS", "30"))
TIMEOUT_SECONDS = 60
NET = "--model ../net.prototxt --weights ../tiny_iter_2.caffemodel --threads 2"
SSD = "--model ../ssd.prototxt --weights ../ssd_iter_1.caffemodel --threads 2"

# Each runs in an empty directory beside the inputs. --skip-bad must not treat out-of-memory as a bad image.
COMMANDS = {
    "import-idx": "dbtool import ../idx out --json",
    "import-voc": "dbtool import ../voc.tar.gz out --skip-bad --json",
    "import-coco": "dbtool import ../coco out --skip-bad --json",
    "import-yolo": "dbtool import ../yolo out --skip-bad",
    "import-directories": "dbtool import ../photos.zip out --skip-bad --resize 8x8 --encode jpg",
    "import-list": "dbtool import ../photos/list.txt out --skip-bad --backend leveldb",
    "import-words": "dbtool import ../words.txt out --format words --skip-bad",
    "import-database": "dbtool import ../bare out --skip-bad",
    "append": "dbtool import ../photos.zip out --append",
    "overwrite": "dbtool import ../idx out --overwrite --split test",
    "info": "dbtool info ../scenes --json",
    "ls": "dbtool ls ../scenes --json",
    "get": "dbtool get ../scenes 1 out.png --draw",
    "verify": "dbtool verify ../pets --deep --json",
    "mean": "dbtool mean ../pets out --resize 8x8 --json",
    "lint": "dbtool lint ../scenes --json",
    "browse": "dbtool browse ../scenes out.html",
    "export-voc": "dbtool export ../scenes out --format voc --json",
    "export-coco": "dbtool export ../scenes out --format coco",
    "export-directory": "dbtool export ../pets out --format folder",
    "split": "dbtool split ../pets out --parts a=1,b=1 --json",
    "merge": "dbtool merge ../pets ../pets out --json",
    "reshard": "dbtool reshard ../bare out --backend lmdb",
    "repair": "dbtool repair ../scenes out --json",
    "train": "train --solver ../solver.prototxt --threads 2",
    "test": f"train test {NET} --json",
    "predict": f"train predict {NET} ../photos/chat/0.png --json",
    "extract": f"train extract {NET} --blobs scores --out out",
    "export-onnx": f"train export {NET} --out out.onnx",
    "preview": "train preview --model ../ssd.prototxt --count 1 --out out.png --threads 2",
    "test-detector": f"train test {SSD} --json",
}
# These contain timestamps, and training continues without them.
NONDETERMINISTIC_FILES = re.compile(r"\.log$|^tiny_report/")
# These do not check the result of one or two small allocations.
UNCHECKED_LIBRARIES = ("libarchive", "libleveldb")
UNCOMMITTED_FILES = re.compile(r"^out/?\.partial/")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("inputs")
    project = Project(Program("train", directory), Program("dbtool", directory)).create_inputs()
    shutil.make_archive(str(directory / "voc"), "gztar", write_voc(directory / "voc", 2, name="bête"))
    image_directory = write_files(
        directory / "photos",
        {f"{name}/{i}.png": create_gray_png(i) for name in ("chat", "bête") for i in range(2)},
    )
    shutil.make_archive(str(image_directory), "zip", image_directory)
    project.dbtool("import", image_directory, "pets")
    project.dbtool("import", "voc", "scenes", "--encode", "jpg")
    project.dbtool("export", "pets", "bare", "--format", "leveldb")
    coco_json = format_coco_json({1: "a-name-of-some-length.pgm"}, [{"id": 1, "image_id": 1}])
    write_files(directory / "coco", {"a-name-of-some-length.pgm": IMAGE, "instances_val.json": coco_json})
    write_files(
        directory / "yolo", {"images/a.pgm": IMAGE, "labels/a.txt": f"0 {YOLO_BOX}", "classes.txt": "cat"}
    )
    write_files(directory, {"photos/list.txt": "chat/0.png 0\nbête/1.png 1\n", "words.txt": "a b\nb c\n"})
    import_scenes(project, "boxes", ["red", "green"], count=3)
    detector = project.write_file("ssd.prototxt", DETECTOR + DETECTIONS + EVALUATION)
    project.run_solver(net=f'"{detector}"', max_iter=1, snapshot_prefix='"ssd"')
    project.run_solver(max_iter=2, test_iter=1, test_interval=2)
    return directory


@dataclass(frozen=True)
class RunResult:
    status: int | None  # None for a hang.
    output: bytes
    log: str
    files: dict[str, bytes]
    lost_files: bool  # Files that existed before the run are gone.


def run_with_failed_allocation(
    inputs: Path, command: str, allocation_index: int, persistent: bool = False
) -> RunResult:
    directory = inputs / f"run-{allocation_index}"
    directory.mkdir()
    if re.search("--append|--overwrite", command):
        shutil.copytree(inputs / "pets", directory / "out")
    before = read_files(directory)
    settings = {
        "LD_PRELOAD": " ".join(str(BUILD / f"tests/{name}_shim.so") for name in ("allocation", "fault")),
        "ALLOCATION_FAILS_AT": str(allocation_index),
    } | ({"ALLOCATION_STAYS_FAILED": "1"} if persistent else {})
    program, *arguments = command.split()
    with Program(program, directory).start(*arguments, env=os.environ | settings) as process:
        try:
            output, log = process.communicate(timeout=TIMEOUT_SECONDS)
            status = process.returncode
        except subprocess.TimeoutExpired:
            process.kill()
            (output, log), status = process.communicate(), None
    files = {
        name: data for name, data in read_files(directory).items() if not NONDETERMINISTIC_FILES.search(name)
    }
    shutil.rmtree(directory)
    lost = not set(before.values()) <= set(files.values())
    committed = {name: data for name, data in files.items() if not UNCOMMITTED_FILES.match(name)}
    return RunResult(status, output, log.decode(errors="replace"), committed, lost)


def find_violation(result: RunResult, baseline: RunResult) -> str | None:
    if result.status not in (0, 1):
        return "hung" if result.status is None else f"ended with status {result.status}"
    if result.status == 0 and result.output != baseline.output:
        return "printed a different result"
    if result.status == 1 and not re.search(": error: |Error in libarchive: ", result.log):
        return "failed without a message"
    if result.files == baseline.files:
        return None
    if result.status == 0 or result.lost_files:
        return f"left other files, with status {result.status}"
    # A store is committed by its manifest, and each snapshot file individually.
    if baseline.lost_files:
        is_intact = result.files.get("out/manifest.json") != baseline.files["out/manifest.json"]
    else:
        is_intact = all(
            name.startswith("tiny_iter") and data == baseline.files[name]
            for name, data in result.files.items()
        )
    return None if is_intact else "left a partial output"


@pytest.mark.parametrize("name", COMMANDS)
def test_allocation_failure_gives_correct_result_or_clean_error(inputs: Path, name: str) -> None:
    baseline = run_with_failed_allocation(inputs, COMMANDS[name], 0)
    assert baseline.status == 0, baseline.log
    count = int(re.findall(r"(\d+) allocations", baseline.log)[-1])
    rng = random.Random(name)
    all_cases = [
        (allocation_index, persistent)
        for allocation_index in range(1, count + 1)
        for persistent in (False, True)
    ]
    sampled_cases = sorted(rng.sample(all_cases, min(MAX_INJECTIONS, len(all_cases))))

    violations: dict[str, list[str]] = defaultdict(list)
    injected = 0
    for persistent in (False, True):
        indices = [
            allocation_index
            for allocation_index, is_persistent in sampled_cases
            if is_persistent == persistent
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            futures = [
                pool.submit(run_with_failed_allocation, inputs, COMMANDS[name], allocation_index, persistent)
                for allocation_index in indices
            ]
        for allocation_index, result in zip(indices, (future.result() for future in futures), strict=True):
            callers = re.findall(r"allocation failed in .*/(.*)", result.log)
            injected += bool(callers)
            last_caller = callers[-1] if callers else "nothing"
            violation = find_violation(result, baseline)
            if result.status == -signal.SIGSEGV and any(
                caller.startswith(UNCHECKED_LIBRARIES) for caller in callers
            ):
                warnings.warn(f"a library does not check its allocation at {last_caller}", stacklevel=1)
            elif violation:
                description = (
                    f"{allocation_index}{' and later' if persistent else ''} ({result.log.strip()[-200:]!r})"
                )
                violations[f"{violation} after a failure in {last_caller}"].append(description)
    assert injected
    if violations:
        lines = (
            f"{violation}, {len(cases)} times, first at {cases[0]}" for violation, cases in violations.items()
        )
        pytest.fail("\n".join([f"{name}, of {count} allocations:", *lines]), pytrace=False)
