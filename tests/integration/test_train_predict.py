"""`train predict` preprocesses an image as testing preprocesses its record."""

import math
import random
from typing import Any

import pytest
from layouts import write_files
from programs import Program
from training_fixtures import CLASSIFIER, FEATURES, NET, Project

WEIGHTS = "tiny_iter_20.caffemodel"
SOFTMAX = 'layer { name: "odds" type: "Softmax" bottom: "scores" top: "odds" }'
BODY = FEATURES + CLASSIFIER[: CLASSIFIER.index('layer { name: "loss"')] + SOFTMAX


def format_deploy_net(channels: int, side: int) -> str:
    return f'input: "data" input_dim: [10, {channels}, {side}, {side}]' + BODY


def run_predict(project: Project, net: str, *args: object) -> Any:
    model = project.write_file("predict.prototxt", net)
    result = project.train("predict", "--model", model, "--weights", WEIGHTS, "--json", *args)
    return result.json()[0]["classes"]


def compute_loss(classes: Any, label: int) -> float:
    return -math.log(next(entry["score"] for entry in classes if entry["label"] == label))


def test_snapshot_stores_mean_image_crop_and_channel_order(train: Program, dbtool: Program) -> None:
    project, rng = Project(train, dbtool), random.Random(0)
    records = b"".join(bytes([i % 4]) + rng.randbytes(2048) + bytes(1024) for i in range(8))
    names = "\n".join("abcdefghij")
    write_files(project.directory / "cifar", {"data_batch_1.bin": records, "test_batch.bin": records})
    write_files(project.directory / "cifar", {"batches.meta.txt": names})
    dbtool("import", "cifar", "store")
    dbtool("mean", "store/train", "mean.binaryproto")
    dbtool("get", "store/test", 0, "first.png")
    net = NET.replace("crop_size: 7", 'crop_size: 29 mean_file: "mean.binaryproto"')
    project.write_file("net.prototxt", net)
    project.run_solver(base_lr=0.0001)
    loss = project.score_weights(WEIGHTS, "--batch-size", 1, "--iterations", 1)["loss"]
    assert b"binaryproto" not in project.read_file(WEIGHTS)
    (project.directory / "mean.binaryproto").unlink()
    for variant in (net, format_deploy_net(3, 29)):
        classes = run_predict(project, variant, "first.png")
        assert {entry["label"]: entry["name"] for entry in classes} == dict(enumerate("abcd"))
        assert compute_loss(classes, 0) == pytest.approx(loss, abs=1e-5)


def test_options_override_snapshot_metadata(project: Project) -> None:
    project.run_solver()
    project.dbtool("get", "store/test", 0, "first.png")
    label = project.dbtool("ls", "store/test", "--json").json()[0]["label"]
    project.write_file("net.prototxt", NET.replace("scale: 0.004", "scale: 0.01 mean_value: 50"))
    loss = project.score_weights(WEIGHTS, "--batch-size", 1, "--iterations", 1)["loss"]
    options = [
        "--mean",
        50,
        "--scale",
        0.01,
        "--labels",
        project.write_file("names.txt", "w\r\nx\r\ny\r\nz\r\n"),
    ]
    classes = run_predict(project, format_deploy_net(1, 7), "first.png", *options, "--out", "drawn")
    assert compute_loss(classes, label) == pytest.approx(loss, abs=1e-5)
    assert {entry["label"]: entry["name"] for entry in classes} == dict(enumerate("wxyz"))
    assert project.list_files("drawn/*") == ["first.predicted.png"]
    assert len(run_predict(project, NET, "first.png", "--top", 2)) == 2

    command = ["predict", "--model", "net.prototxt", "--weights", WEIGHTS]
    assert "names.txt" in project.train.expect_error(*command, "names.txt")
    assert "no images" in project.train.expect_error(*command, "idx")
    assert "mean" in project.train.expect_error(*command, "first.png", "--mean", "1,2")
