"""Checks the CUDA backend on a GPU, times it beside PyTorch, and ends with one table.

Run it with the Python that has PyTorch. A stage that fails is a row, and does not stop the others.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import gpu_correctness as correctness
from gpu_session import Failed, Session, Skipped, TimedOut, build_library_path
from gpu_speed import NETS, Net, Torch, get_input_shape, time_our_step
from table import format_table

ROOT = Path(__file__).resolve().parent.parent
PRECISIONS = ["tf32", "bf16", "fp32"]
HEADINGS = ["check", "result", "ours ms", "PyTorch ms", "vs PyTorch", "notes"]
MAX_NOTE_LENGTH = 110
LEGEND = """Both frameworks run full steps on random input, with the update and SSD's matching and mining.
PyTorch is in the best of its layouts, eager or as a CUDA graph, with cuDNN's autotuning and without
torch.compile. Its input is already on the device, and ours is uploaded in each step.
For bf16, PyTorch runs under autocast."""
StageResult = TypeVar("StageResult")


@dataclass
class Row:
    check: str
    result: str = "ok"
    ours: str = ""
    theirs: str = ""
    ratio: str = ""
    notes: str = ""

    def add_note(self, text: str) -> None:
        self.notes = "; ".join(filter(None, [self.notes, text[:MAX_NOTE_LENGTH].replace("|", "/")]))

    def run_stage(
        self, session: Session, timeout: float, stage: Callable[[], StageResult]
    ) -> StageResult | None:
        try:
            with session.limit_stage(timeout):
                return stage()
        except Exception as error:  # After any exception, the other stages still run.
            if self.result != Failed.result:
                self.result = error.result if isinstance(error, Failed) else Failed.result
            self.add_note(str(error) if isinstance(error, Failed) else repr(error))
            return None


class Simulated(Failed):
    result = "SIMULATED"


def describe_device(session: Session) -> str:
    if session.gpu is None:
        raise Skipped("a dry run uses no GPU")
    stdout, _ = session.run_program("train", "device_query", "--gpu", session.gpu, "--json")
    report = json.loads(stdout)
    name = report["gpus"][0]["name"]
    if "simulat" in name.lower():
        raise Simulated(f"{name} is not a GPU, so nothing was run")
    versions = (f"{library['name']} {library['version'] or 'missing'}" for library in report["libraries"])
    return ", ".join([name, *versions])


def run_check(session: Session, name: str, timeout: float, stage: Callable[[Session], str]) -> Row:
    row = Row(name)
    row.add_note(row.run_stage(session, timeout, partial(stage, session)) or "")
    return row


def compare_step_times(session: Session, torch: Torch, net: Net, nets_directory: Path, precision: str) -> Row:
    row = Row(f"{net.name}, batch {get_input_shape(session, net)[0]}, {precision}")
    if not (path := net.find_file(nets_directory)):
        return Row(row.check, Skipped.result, notes=f"{net.file} is absent")
    ours = row.run_stage(session, 45, partial(time_our_step, session, net, path, precision))
    if row.result == Skipped.result:
        return row
    theirs = row.run_stage(session, 45, partial(torch.time_best_mode, net, path, precision))
    if theirs:
        row.add_note(theirs[1])
    if session.gpu is None:
        return row
    row.ours, row.theirs = f"{ours:.3f}" if ours else "", f"{theirs[0]:.3f}" if theirs else ""
    if ours and theirs:
        row.ratio = f"{theirs[0] / ours:.2f}x (target: {net.target:g}x)"
        row.result = "ok" if theirs[0] / ours >= net.target else "below target"
    return row


def run_stages(session: Session, options: argparse.Namespace, add_row: Callable[[Row], None]) -> None:
    """Runs the most informative stages first, since later ones get only the remaining time."""

    def compare_all_nets(precision: str) -> None:
        for net in NETS:
            add_row(compare_step_times(session, torch, net, options.nets, precision))

    torch = Torch(session)
    first, *other_precisions = options.precisions
    add_row(run_check(session, "op suite", 75, correctness.check_op_suite))
    for precision in options.precisions:
        add_row(
            run_check(
                session,
                f"LeNet learns, {precision}",
                25,
                partial(correctness.check_classifier, precision=precision),
            )
        )
    add_row(run_check(session, "SSD learns", 40, correctness.check_detector))
    add_row(run_check(session, "--deterministic", 20, correctness.check_resume))
    add_row(
        run_check(
            session,
            "compute-sanitizer memcheck",
            45,
            partial(correctness.check_with_sanitizer, tool="memcheck"),
        )
    )
    try:
        compare_all_nets(first)
        add_row(
            run_check(
                session,
                "compute-sanitizer racecheck",
                30,
                partial(correctness.check_with_sanitizer, tool="racecheck"),
            )
        )
        for precision in other_precisions:
            compare_all_nets(precision)
    finally:
        torch.close()


def format_title(session: Session, device: Row) -> str:
    if session.gpu is None:
        return "A rehearsal on the CPU. Nothing here is a GPU result."
    if device.result != "ok":
        return "No GPU was identified. Nothing here is a GPU result."
    return f"GPU {session.gpu}: {device.notes}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--gpu", type=int, default=0, help="default: 0")
    add(
        "--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="default: all, as time allows"
    )
    add("--seconds", type=float, default=460, help="the limit for the whole check (default: 460)")
    add("--out", type=Path, default=Path(), help="the directory for gpu-check.md and gpu-check.log")
    add("--rehearse", action="store_true", help="dry-run the stages on the CPU, with tiny batches")
    add("--build", type=Path, default=ROOT / "build", help="the build directory")
    add(
        "--nets", type=Path, default=ROOT / "nets", help="the directory that holds ssd300/ and the other nets"
    )
    add("--libraries", type=Path, help="a directory of shared libraries for our programs")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    table, log_path = options.out / "gpu-check.md", options.out / "gpu-check.log"
    rows: list[Row] = []
    start = time.monotonic()

    def add_row(row: Row) -> None:
        """Rewrites the file each time, so that it survives an interrupted check."""
        rows.append(row)
        print(f"{time.monotonic() - start:4.0f} s  {row.check}: {row.result}", file=sys.stderr)
        cells = [HEADINGS, *(list(astuple(row)) for row in rows)]
        table.write_text(f"{format_title(session, rows[0])}\n\n{format_table(cells)}\n\n{LEGEND}\n")

    with tempfile.TemporaryDirectory() as directory, log_path.open("w") as log:
        # With a cache of its own, the check compiles and tunes as a first run does.
        environment = os.environ | {
            "LD_LIBRARY_PATH": build_library_path(options.libraries),
            "XDG_CACHE_HOME": directory,
        }
        gpu = None if options.rehearse else options.gpu
        session = Session(
            options.build.resolve(), Path(directory), gpu, log, environment, start + options.seconds
        )
        add_row(run_check(session, "device", 30, describe_device))
        if rows[0].result != Simulated.result:
            run_stages(session, options, add_row)
    print(
        f"\n{table.read_text()}\nThis table is in {table}, and all that the programs printed in {log_path}."
    )
    return int(any(row.result in (Failed.result, TimedOut.result, Simulated.result) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
