"""`train test`, `train time` and `train device_query`."""

import time

import pytest
from programs import Program
from synthetic import generate_stripes
from training_fixtures import FEATURES, NET, Project

WEIGHTS = "tiny_iter_20.caffemodel"


def test_each_record_is_scored_once_for_any_batch_size(project: Project) -> None:
    project.run_solver()
    expected = project.score_weights(WEIGHTS, "--batch-size", 30)
    for options in ([], ["--batch-size", 1], ["--batch-size", 64], ["--iterations", 4], ["--iterations", 99]):
        assert project.score_weights(WEIGHTS, *options) == pytest.approx(expected, rel=1e-5)


def test_fewer_iterations_score_the_first_records_with_a_warning(project: Project) -> None:
    project.run_solver()
    result = project.train("test", "-model", "net.prototxt", "-weights", WEIGHTS, "-iterations", 2)
    first = project.score_weights(WEIGHTS, "--batch-size", 16, "--iterations", 1)
    assert "only the first 16 of 30 records" in result.stderr
    assert result.stdout.startswith(f"accuracy = {first['accuracy']:g}\nloss = ")
    assert first != pytest.approx(project.score_weights(WEIGHTS))


def test_every_backend_gives_the_same_scores(project: Project) -> None:
    project.run_solver()
    backends = project.train("device_query", "--json").json()["backends"]
    assert {"portable", "ref"} <= set(backends)
    assert " ".join(backends) in project.train("device_query").stdout
    for backend in backends:
        assert project.score_weights(WEIGHTS, "--backend", backend) == pytest.approx(
            project.score_weights(WEIGHTS), rel=1e-4
        )


def test_time_reports_the_step_and_each_layer(project: Project) -> None:
    report = project.train("time", "--model", "net.prototxt", "--iterations", 3, "--json").json()
    assert all(0 < report[f"{part}_ms"] < report["step_ms"] for part in ("forward", "backward", "update"))
    names = [layer["name"] for layer in report["layers"]]
    assert names == ["data", "conv", "norm", "relu", "drop", "scores", "loss"]
    table = project.train("time", "--model", "net.prototxt", "--iterations", 3).stdout.splitlines()
    assert [line.split()[0] for line in table[1:8]] == names
    assert table[-1].startswith("Whole step:")


def test_time_runs_the_loader_alone(project: Project) -> None:
    options = ["time", "--model", "net.prototxt", "--data-only", "--json"]
    start = time.monotonic()
    rate = project.train(*options, "--iterations", 50, "--batch-size", 100).json()["images_per_second"]
    assert rate >= 50 * 100 / (time.monotonic() - start)  # At any speed, loading is a part of the run.
    shard = project.directory / "store/train/shard-00000/data.mdb"
    shard.write_bytes(shard.read_bytes().replace(generate_stripes(100).images[99], bytes(64)))
    assert "record 99 is corrupt" in project.train.expect_error(*options, "--iterations", 13)
    assert "absent" in project.train.expect_error(*options, "--train-data", "absent")


@pytest.mark.parametrize(
    ("net", "options", "shape"),
    [
        (NET, [], "8 x 3 x 7 x 7"),
        (NET.replace("crop_size: 7", 'mean_file: "absent"'), ["--shape", "2,9,8"], "8 x 2 x 9 x 8"),
        ('input: "data" input_shape { dim: [1, 2, 6, 6] }' + FEATURES, ["--batch-size", 3], "3 x 2 x 6 x 6"),
        ('input: "x" input_shape { dim: 5 } layer { name: "y" type: "ReLU" bottom: "x" top: "y" }', [], "5"),
    ],
)
def test_time_uses_synthetic_input_without_data(
    train: Program, net: str, options: list[object], shape: str
) -> None:
    (train.directory / "net.prototxt").write_text(net)
    result = train("time", "--model", "net.prototxt", "--iterations", 2, "--json", *options)
    assert f"random input of {shape} for" in result.stderr
    report, batch_size = result.json(), int(shape.split()[0])
    assert report["images_per_second"] * report["step_ms"] == pytest.approx(1000 * batch_size)


def test_time_requires_a_shape_that_it_cannot_infer(train: Program) -> None:
    (train.directory / "net.prototxt").write_text(NET.replace("crop_size: 7", ""))
    assert "--shape C,H,W" in train.expect_error("time", "--model", "net.prototxt")
    for shape in ("3,4", "3,4,5,6", "3,0,5", "3,,5"):
        assert f"not '{shape}'" in train.expect_error(
            "time", "--model", "net.prototxt", "--shape", shape, status=2
        )
