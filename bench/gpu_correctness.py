"""The correctness stages of a GPU check. Each returns a summary, or raises Failed."""

import json
import random
import re
import shutil
from pathlib import Path

from gpu_session import Failed, Partial, Session, Skipped, TimedOut, get_cuda_home, get_last_line
from workload import Workload

BENCH_DIRECTORY = Path(__file__).resolve().parent
LENET = Workload(BENCH_DIRECTORY / "nets/lenet.prototxt", (1, 28, 28))
LENET_SOLVER = 'display: 1 lr_policy: "fixed" base_lr: 0.01 momentum: 0.9 snapshot_prefix: "lenet"'
LENET_STEPS, COMPARED_STEPS, MAX_FINAL_LOSS = 200, 10, 0.1
LOSS_TOLERANCES = {"fp32": 0.002, "tf32": 0.01, "bf16": 0.05}
DETECTOR_FILES = [
    BENCH_DIRECTORY.parent / "examples/ssd" / name for name in ("solver.prototxt", "net.prototxt")
]
DETECTOR_STEPS, MIN_FINAL_MAP = 200, 0.5
SCENE_SIDE, COLORS = 96, {"red": b"\xe0\x20\x20", "green": b"\x20\xe0\x20"}


def run_op_suite(session: Session, *wrapper: object) -> tuple[int | None, str]:
    if session.gpu is None:
        raise Skipped("needs a GPU")
    suite = session.build / "tests/unit/train/backend/cuda/ops_test"
    status, stdout, stderr = session.run_command(*wrapper, suite, SHARDLINE_GPU=str(session.gpu))
    return status, stderr + stdout


def check_op_suite(session: Session) -> str:
    status, text = run_op_suite(session)
    passed = len(re.findall(r"\[ +OK \]", text))
    failed = sorted(set(re.findall(r"\[ +FAILED +\] ([a-z]\w+)$", text, re.MULTILINE)))
    if status is None:
        raise TimedOut(f"{passed} tests had passed and {len(failed)} had failed")
    if status or not passed:
        raise Failed(f"{passed} tests passed; failed: {', '.join(failed)}" if failed else get_last_line(text))
    return f"{passed} tests agree with ref"


def check_with_sanitizer(session: Session, tool: str) -> str:
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path=get_cuda_home() / "bin"
    )
    if not program:
        raise Skipped("compute-sanitizer is neither on PATH nor in CUDA_HOME")
    # NVIDIA's libraries probe the driver with calls that may fail, and we check each of our own.
    options = ["--tool", tool, "--error-exitcode", 1, "--report-api-errors", "no", "--print-limit", 20]
    if tool == "racecheck":  # It is slow, and NVIDIA's own kernels are not ours to fix.
        options += ["--kernel-name", "kns=sl_kernel_"]
    status, text = run_op_suite(session, program, *options)
    messages = [
        line for line in re.findall(r"^=========\s+(.+)", text, re.MULTILINE) if line != "COMPUTE-SANITIZER"
    ]
    if any("Device not supported" in line for line in messages):
        raise Skipped("compute-sanitizer does not support this device")
    if status is None and not messages:
        raise Partial(f"no errors before the timeout, with {text.count(' OK ]')} tests finished")
    if status != 0 or not messages:
        raise Failed(
            messages[0] if messages and "SUMMARY" not in messages[0] else "the op suite failed under it"
        )
    return str(messages[-1])


def train_lenet(session: Session, out: str, steps: int, *options: object) -> list[float]:
    """Returns the loss at each step."""
    store, solver = session.directory / "patterns", session.directory / "lenet_solver.prototxt"
    if not store.exists():
        session.run_program(
            "dbtool", "import", LENET.write_dataset(session.directory / "patterns-source", 10), store
        )
    solver.write_text(f"max_iter: {steps} {LENET_SOLVER}")
    files = [
        "--solver",
        solver,
        "--model",
        LENET.net,
        "--train-data",
        store,
        "--out",
        session.directory / out,
    ]
    _, stderr = session.run_program("train", *files, *options)
    return [float(loss) for loss in re.findall(r"Iteration \d+, loss = (\S+)", stderr)]


def check_classifier(session: Session, precision: str) -> str:
    losses = train_lenet(session, precision, LENET_STEPS, *session.get_device_options(precision))
    cpu_losses = train_lenet(session, "cpu", COMPARED_STEPS, "--backend", "cpu")[:COMPARED_STEPS]
    max_relative_error = max(abs(ours / theirs - 1) for ours, theirs in zip(losses, cpu_losses, strict=False))
    summary = f"loss {losses[0]:.3f} to {losses[-1]:.4f}; "
    summary += f"the first {len(cpu_losses)} within {max_relative_error:.1e} of the CPU's"
    if not (losses[-1] < MAX_FINAL_LOSS and max_relative_error < LOSS_TOLERANCES[precision]):
        raise Failed(summary)
    return summary


def check_resume(session: Session) -> str:
    device = session.get_device_options("tf32", "--deterministic")
    train_lenet(session, "whole", 20, *device)
    train_lenet(session, "parts", 10, *device)
    train_lenet(
        session, "parts", 20, *device, "--snapshot", session.directory / "parts/lenet_iter_10.solverstate"
    )
    uninterrupted, resumed = (
        session.directory / run / "lenet_iter_20.caffemodel" for run in ("whole", "parts")
    )
    if uninterrupted.read_bytes() != resumed.read_bytes():
        raise Failed("a resumed run's weights differ from an uninterrupted run's")
    return "a resumed run's weights equal an uninterrupted run's"


def write_scenes(directory: Path, split: str, count: int) -> None:
    """A coloured rectangle on noise in each, labelled in YOLO's format."""
    rng = random.Random(split)
    for kind in ("images", "labels"):
        (directory / kind / split).mkdir(parents=True)
    for index in range(count):
        pixels = bytearray(rng.randbytes(3 * SCENE_SIDE**2))
        label, color = rng.choice(list(enumerate(COLORS.values())))
        width, height = rng.randint(24, 48), rng.randint(24, 48)
        left, top = rng.randint(0, SCENE_SIDE - width), rng.randint(0, SCENE_SIDE - height)
        for y in range(top, top + height):
            start = 3 * (y * SCENE_SIDE + left)
            pixels[start : start + 3 * width] = color * width
        box = " ".join(
            str(value / SCENE_SIDE) for value in (left + width / 2, top + height / 2, width, height)
        )
        (directory / f"images/{split}/{index}.ppm").write_bytes(
            b"P6 %d %d 255\n" % (SCENE_SIDE, SCENE_SIDE) + pixels
        )
        (directory / f"labels/{split}/{index}.txt").write_text(f"{label} {box}\n")


def check_detector(session: Session) -> str:
    source, store = session.directory / "scenes-source", session.directory / "scenes"
    write_scenes(source, "train", 400)
    write_scenes(source, "test", 40)
    (source / "data.yaml").write_text(f"train: images/train\ntest: images/test\nnames: {list(COLORS)}\n")
    session.run_program("dbtool", "import", source, store)
    data = [
        "--train-data",
        store / "train",
        "--test-data",
        store / "test",
        "--out",
        session.directory / "ssd",
    ]
    schedule = ["--solver", DETECTOR_FILES[0], "--max-iter", DETECTOR_STEPS, "--batch-size", 8]
    stdout, _ = session.run_program("train", *schedule, *data, *session.get_device_options("tf32"), "--json")
    score = json.loads(stdout)["tests"][-1]["mAP"]
    summary = f"mAP {score:.3f} after {DETECTOR_STEPS} steps"
    if not score > MIN_FINAL_MAP:
        raise Failed(summary)
    return summary
