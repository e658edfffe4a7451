"""The stages of a GPU check that time a training step beside PyTorch's."""

import importlib.util
import json
import select
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_session import Failed, Session, Skipped, TimedOut, kill_process_group

BENCH_DIRECTORY = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Net:
    name: str
    file: str  # In bench/nets, or else in the directory of third-party nets.
    shape: tuple[int, int, int, int]
    target: float  # The minimum speed-up.
    steps: int = 20
    has_data_layer: bool = True

    def find_file(self, nets_directory: Path) -> Path | None:
        return next(
            filter(Path.is_file, (BENCH_DIRECTORY / "nets" / self.file, nets_directory / self.file)), None
        )


NETS = [
    Net("LeNet", "lenet.prototxt", (64, 1, 28, 28), 2, steps=500),
    Net("cifar10_full", "cifar10_full.prototxt", (100, 3, 32, 32), 2, steps=300),
    Net("ResNet-18", "resnet18/train.prototxt", (128, 3, 224, 224), 1),
    Net("SSD300", "ssd300/train.prototxt", (32, 3, 300, 300), 2),
    Net("MobileNet-SSD", "mobilenet-ssd/train.prototxt", (24, 3, 300, 300), 2),
    Net("AlexNet", "convnet-benchmarks/alexnet.prototxt", (128, 3, 224, 224), 1, has_data_layer=False),
    Net("OverFeat", "convnet-benchmarks/overfeat.prototxt", (128, 3, 231, 231), 1, has_data_layer=False),
    Net("VGG-A", "convnet-benchmarks/vgg_a.prototxt", (64, 3, 224, 224), 1, has_data_layer=False),
    Net("GoogLeNet", "convnet-benchmarks/googlenet.prototxt", (128, 3, 224, 224), 1, has_data_layer=False),
]


def get_input_shape(session: Session, net: Net) -> tuple[int, ...]:
    return (2, *net.shape[1:]) if session.gpu is None else net.shape


def time_our_step(session: Session, net: Net, path: Path, precision: str) -> float:
    batch, *image = get_input_shape(session, net)
    options = [
        "--model",
        path,
        "--batch-size",
        batch,
        "--iterations",
        1 if session.gpu is None else net.steps,
    ]
    if net.has_data_layer:
        options += ["--shape", ",".join(map(str, image))]
    stdout, _ = session.run_program(
        "train", "time", *options, *session.get_device_options(precision), "--json"
    )
    return float(json.loads(stdout)["step_ms"])


class Torch:
    """One process serves every net, since it takes seconds to start. After a failure, a new one starts."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.worker: subprocess.Popen[bytes] | None = None

    def start_worker(self) -> "subprocess.Popen[bytes]":
        if not importlib.util.find_spec("torch"):
            raise Skipped(f"{sys.executable} has no PyTorch")
        device = "cpu" if self.session.gpu is None else f"cuda:{self.session.gpu}"
        return subprocess.Popen(
            [sys.executable, str(BENCH_DIRECTORY / "torch_gpu.py"), device],
            bufsize=0,  # So that select() sees every line that is waiting.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.session.log,
            start_new_session=True,
        )

    def close(self) -> None:
        if self.worker:
            kill_process_group(self.worker)
        self.worker = None

    def collect_times(self, job: list[object], times: dict[str, float]) -> None:
        worker = self.worker = self.worker or self.start_worker()
        assert worker.stdin and worker.stdout
        worker.stdin.write(json.dumps(job).encode() + b"\n")
        while select.select([worker.stdout], [], [], self.session.get_remaining_seconds())[0]:
            if not (line := worker.stdout.readline()):
                raise Failed("PyTorch failed; see the log")
            if not (response := json.loads(line)):
                return
            times |= response
        raise TimedOut("PyTorch was stopped")

    def time_best_mode(self, net: Net, path: Path, precision: str) -> tuple[float, str]:
        """Returns the milliseconds and name of the fastest mode."""
        times: dict[str, float] = {}
        caveat = ""
        try:
            self.collect_times([str(path), get_input_shape(self.session, net), precision], times)
        except (Failed, OSError, ValueError):
            self.close()
            if not times:
                raise
            caveat = "; not every mode finished"
        print(f"PyTorch, {net.name}, {precision}: {times}\n", file=self.session.log, flush=True)
        mode = min(times, key=times.__getitem__)
        return times[mode], mode + caveat
