"""Published nets run unedited, and Caffe's examples of shared weights and of stages learn."""

import gzip
import os
import re
from pathlib import Path

import pytest
from databases import encode_field, write_database
from programs import SANITIZED, Program
from training_fixtures import parse_logged_values

pytestmark = pytest.mark.skipif(SANITIZED, reason="real nets take minutes under the sanitizers")

UNSUPPORTED_TYPES = re.compile(r'type: *["\']?(Python|WindowData|HDF5|WINDOW_DATA)')
# The small nets, whose files may not specify the size of their images.
SHAPES = {"siamese_train": "2,28,28", "mnist": "1,28,28", "cifar10": "3,32,32"}


@pytest.mark.parametrize("small", [True, False], ids=["small", "large"])
def test_every_published_net_takes_a_step(train: Program, real_data: Path, small: bool) -> None:
    if not small and not os.environ.get("SHARDLINE_LARGE_NETS"):
        pytest.skip("the large nets take a minute; set SHARDLINE_LARGE_NETS=1")
    results = []
    for path in sorted(real_data.glob("nets/**/*.prototxt")):
        name, text = path.relative_to(real_data).as_posix(), path.read_text()
        is_net = re.search(r"^\s*layers? *:? *\{", text, re.MULTILINE) and "solver" not in path.name
        shape = next((["--shape", size] for word, size in SHAPES.items() if word in name), [])
        if is_net and bool(shape) == small and not UNSUPPORTED_TYPES.search(text) and "template" not in name:
            results.append(
                train("time", "--model", path, "--iterations", 1, "--batch-size", 1, *shape, status=None)
            )
    failures = [result.stderr.splitlines()[-1] for result in results if result.status]
    assert not failures, "\n".join(failures)
    assert len(results) > 15


def read_digits(real_data: Path, count: int) -> list[tuple[bytes, int]]:
    images, labels = (
        gzip.decompress((real_data / f"mnist/t10k-{name}-ubyte.gz").read_bytes())
        for name in ("images-idx3", "labels-idx1")
    )
    return [(images[16 + 784 * i : 16 + 784 * (i + 1)], labels[8 + i]) for i in range(count)]


def write_digits(directory: Path, samples: list[tuple[bytes, int]], backend: str) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    datums = (
        encode_field(1, len(pixels) // 784)
        + encode_field(2, 28)
        + encode_field(3, 28)
        + encode_field(4, pixels)
        + encode_field(5, label)
        for pixels, label in samples
    )
    write_database(directory, ((b"%08d" % i, datum) for i, datum in enumerate(datums)), backend)


def test_the_siamese_example_learns(train: Program, real_data: Path) -> None:
    samples = read_digits(real_data, 2400)
    pairs = [
        (a + b, int(first == second)) for (a, first), (b, second) in zip(samples, samples[7:], strict=False)
    ]
    for split, part in (("train", pairs[:2000]), ("test", pairs[2000:])):
        write_digits(train.directory / f"examples/siamese/mnist_siamese_{split}_leveldb", part, "leveldb")
    solver = real_data / "nets/bvlc/examples/siamese/mnist_siamese_solver.prototxt"
    log = train("-solver", solver, "--max-iter", 60, "--backend", "cpu").stderr
    first, last = map(float, re.findall(r"Test net output #0: loss = (\S+)", log))
    assert last < 0.5 * first


def test_the_autoencoder_example_learns(train: Program, real_data: Path) -> None:
    samples = read_digits(real_data, 1200)
    for split, part in (("train", samples[:1000]), ("test", samples[1000:])):
        write_digits(train.directory / f"examples/mnist/mnist_{split}_lmdb", part, "lmdb")
    solver = real_data / "nets/bvlc/examples/mnist/mnist_autoencoder_solver.prototxt"
    result = train("-solver", solver, "--max-iter", 40, "--backend", "cpu", "--json")
    on_train, on_test = (scores["cross_entropy_loss"] for scores in result.json()["tests"])
    assert on_train != on_test
    assert max(on_train, on_test) < 0.5 * parse_logged_values(result.stderr, "loss")[0]
