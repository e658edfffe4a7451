"""The nets and batch sizes that the benchmark runs, and each one's target speed-up over PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import architectures
import untuned_architectures
from net_writer import NetWriter
from workload import Workload

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Case:
    name: str
    source: Path | Callable[[], NetWriter]
    batch: int
    image: tuple[int, ...]
    target: float = 1.5

    def create_workload(self, directory: Path) -> Workload:
        if isinstance(self.source, Path):
            return Workload(self.source, self.image, self.batch)
        path = directory / f"{self.name}.prototxt"
        path.write_text(str(self.source()))
        return Workload(path, self.image, self.batch)


SMALL = [
    Case("lenet", ROOT / "bench/nets/lenet.prototxt", 64, (1, 28, 28), 3),
    Case("cifar10_quick", ROOT / "bench/nets/cifar10_quick.prototxt", 100, (3, 32, 32), 2),
    Case("cifar10_full", ROOT / "bench/nets/cifar10_full.prototxt", 100, (3, 32, 32), 2),
]
RESNET18 = Case("resnet18", ROOT / "examples/imagenet/resnet18.prototxt", 16, (3, 224, 224), 2)
MOBILENET_SSD = Case("mobilenet-ssd", architectures.build_mobilenet_ssd, 8, (3, 300, 300), 2)
SSD300 = Case("ssd300", ROOT / "examples/voc/ssd300.prototxt", 2, (3, 300, 300), 2)
MAIN = [*SMALL, RESNET18, MOBILENET_SSD, SSD300]
CLASSIC = [
    Case("alexnet", architectures.build_alexnet, 32, (3, 224, 224)),
    Case("googlenet", architectures.build_googlenet, 8, (3, 224, 224)),
    Case("vgg-a", architectures.build_vgg_a, 4, (3, 224, 224)),
    Case("squeezenet", architectures.build_squeezenet, 16, (3, 227, 227)),
]
UNTUNED = [
    Case("resnet50", untuned_architectures.build_resnet50, 6, (3, 160, 160)),
    Case("mobilenet-v2", untuned_architectures.build_mobilenet_v2, 12, (3, 192, 192)),
    Case("unet", untuned_architectures.build_unet, 3, (3, 136, 184)),
    Case("odd-plain", untuned_architectures.build_odd_plain, 23, (3, 101, 75)),
]
BY_NAME = {case.name: case for case in MAIN + CLASSIC + UNTUNED}
