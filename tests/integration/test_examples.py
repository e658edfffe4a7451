"""The example nets build and train unmodified."""

import random
from pathlib import Path

import pytest
from programs import ROOT, SANITIZED, Program
from training_fixtures import Project, parse_logged_values


def import_small_store(dbtool: Program, directory: Path, detection: bool) -> None:
    """Imports two images of two classes as `store`."""
    (directory / "source").mkdir()
    for label in range(2):
        pixels = random.Random(label).randbytes(28 * 28)
        (directory / f"source/{label}.pgm").write_bytes(b"P5 28 28 255\n" + pixels)
        (directory / f"source/{label}.txt").write_text(f"{label + 1} 4 4 20 24\n")
    list_file = directory / "source/list.txt"
    list_file.write_text("0.pgm 0.txt\n1.pgm 1.txt\n" if detection else "0.pgm 0\n1.pgm 1\n")
    dbtool("import", list_file, "store")


def import_example_data(dbtool: Program, net: Path) -> None:
    """Imports a `store` of the kind that `net` reads."""
    if "SequenceData" in net.read_text():
        (dbtool.directory / "text.txt").write_text("abc" * 400)
        dbtool("import", "text.txt", "store", "--format", "characters")
    else:
        import_small_store(dbtool, dbtool.directory, "AnnotatedData" in net.read_text())


EXPECTED_INPUTS = {
    "fashion-mnist": "2 records of 1 x 28 x 28 in batches of 1",
    "imagenet": "2 records of 3 x 224 x 224 in batches of 1",
    "sequences": "1 streams of 32 steps",
    "ssd": "2 records of 1 x 224 x 224 in batches of 1",
    "voc": "2 records of 3 x 300 x 300 in batches of 1",
}
NETS = sorted(path for path in ROOT.glob("examples/*/*.prototxt") if path.name != "solver.prototxt")


@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
@pytest.mark.parametrize("net", NETS, ids=lambda path: path.parent.name)
def test_every_example_net_builds_and_loads_data(
    train: Program, dbtool: Program, net: Path, phase: str
) -> None:
    import_example_data(dbtool, net)
    data = [f"--{phase.lower()}-data", "store", "--batch-size", 1, "--iterations", 1]
    log = train("time", "--model", net, "--phase", phase, *data, "--data-only").stderr
    assert EXPECTED_INPUTS[net.parent.name] in log
    assert f'net: "{net.name}"' in net.with_name("solver.prototxt").read_text()


# A step of SSD300 takes too long for a test, as does one of ResNet-18 under a sanitizer.
SLOW_EXAMPLES = {"voc", "imagenet"} if SANITIZED else {"voc"}


@pytest.mark.parametrize(
    "net", [net for net in NETS if net.parent.name not in SLOW_EXAMPLES], ids=lambda path: path.parent.name
)
def test_training_an_example_net_lowers_its_loss(train: Program, dbtool: Program, net: Path) -> None:
    import_example_data(dbtool, net)
    options = ["--model", net, "--train-data", "store", "--batch-size", 2]
    project = Project(train, dbtool)
    log = project.run_solver(
        *options, net=None, base_lr=0.001, max_iter=2, snapshot_after_train="false"
    ).stderr
    losses = parse_logged_values(log, "loss")
    assert 0 < losses[2] < losses[0]
