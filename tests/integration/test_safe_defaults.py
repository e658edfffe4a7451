"""Under default options, a command that would lose data or report a wrong result fails instead."""

import json
import os
from pathlib import Path

import pytest
from detection_fixtures import write_coco
from import_inputs import create_ppm, read_files, write_class_directories
from programs import RUNNER, Program, wait_for_exit
from training_fixtures import NET, Project

WEIGHTS = "tiny_iter_20.caffemodel"


def test_overwriting_one_split_keeps_the_others(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    dbtool("import", tiny_idx, "out")
    before = read_files(tmp_path / "out")
    message = dbtool.expect_error("import", tiny_idx, "out", "--split", "train", "--overwrite")
    assert "would delete" in message and "out/train" in message
    assert read_files(tmp_path / "out") == before
    dbtool("import", tiny_idx, "out/train", "--split", "train", "--overwrite", "--resize", "4x4")
    assert dbtool("ls", "out/train", "--json").json()[0]["width"] == 4
    assert dbtool("info", "out/test", "--json").json()["records"] == 30


def test_the_error_for_an_existing_store_names_the_options(dbtool: Program, tiny_idx: Path) -> None:
    dbtool("import", tiny_idx, "out")
    for output in "out", "out/test":
        message = dbtool.expect_error("import", tiny_idx, output, "--split", "test")
        assert "--append" in message and "--overwrite" in message


@pytest.mark.parametrize(
    ("image_count", "budget", "options"), [(200, 20, ()), (30, 10, ()), (30, 3, ("--overwrite",))]
)
def test_skip_bad_has_a_budget(
    dbtool: Program, tmp_path: Path, image_count: int, budget: int, options: tuple[str, ...]
) -> None:
    source = write_class_directories(tmp_path / "images", {"cat": image_count - 1, "dog": 1})
    images = sorted(source.glob("cat/*"))
    for image in images[:budget]:
        image.write_bytes(b"not an image")
    dbtool("import", source, "out", "--skip-bad", *options)
    before = read_files(tmp_path / "out")

    images[budget].write_bytes(b"not an image")
    output = "out" if options else "other"
    message = dbtool.expect_error("import", source, output, "--skip-bad", *options)
    assert f"{budget + 1} of {image_count}" in message and f"--max-bad {budget + 1}" in message
    assert read_files(tmp_path / "out") == before and not (tmp_path / "other").exists()

    dbtool("import", source, output, "--skip-bad", "--max-bad", budget + 1, *options)
    assert dbtool("info", output, "--json").json()["records"] == image_count - budget - 1
    assert "--skip-bad" in dbtool.expect_error("import", source, "unused", "--max-bad", 1, status=2)


@pytest.mark.parametrize(
    "command", [("test",), ("extract", "--blobs", "conv", "--out", "conv.npy"), ("export", "--out", "a.onnx")]
)
def test_inference_needs_weights_for_every_layer(project: Project, command: tuple[str, ...]) -> None:
    project.run_solver()
    renamed = project.write_file("renamed.prototxt", NET.replace('name: "scores"', 'name: "classifier"'))
    message = project.train.expect_error(*command, "--model", renamed, "--weights", WEIGHTS)
    assert "no weights for layer 'classifier'" in message and "renamed.prototxt:" in message


def test_several_weights_files_may_cover_a_net_together(project: Project) -> None:
    project.run_solver()
    project.write_file("net.prototxt", NET.replace('name: "conv"', 'name: "first"'))
    project.run_solver(snapshot_prefix='"other"')
    other = "other_iter_20.caffemodel"
    assert "'first'" in project.train.expect_error("test", "--model", "net.prototxt", "--weights", WEIGHTS)
    assert project.score_weights(f"{WEIGHTS},{other}") == project.score_weights(other)
    assert project.score_weights(f"{other},{WEIGHTS}") != project.score_weights(other)


def test_test_data_must_number_its_classes_as_training_did(project: Project) -> None:
    for split, names in {"a": ("ant", "bee", "cat", "dog"), "b": ("bee", "cat", "dog")}.items():
        images = write_class_directories(project.directory / f"images_{split}", dict.fromkeys(names, 4))
        project.dbtool("import", images, split)
    training = ("--train-data", "a", "--test-data")
    message = project.expect_solver_error(*training, "b", test_iter=2)
    assert "label 0 is 'ant'" in message and "--labels" in message
    assert not project.list_files("*.caffemodel")

    project.dbtool("import", "images_b", "relabeled", "--labels", "a/labelmap.prototxt")
    [expected] = project.run_solver(*training, "relabeled", "--json", test_iter=2).json()["tests"]
    assert project.score_weights(WEIGHTS, "--test-data", "relabeled") == expected
    options = ("--model", "net.prototxt", "--weights", WEIGHTS, "--test-data", "b")
    assert "label 0 is 'ant'" in project.train.expect_error("test", *options)
    project.train("extract", *options, "--blobs", "conv", "--out", "features.npy")
    assert project.list_files("*.npy") == ["features.npy"]


@pytest.mark.parametrize("protocol", ["voc07", "voc12", "coco"])
def test_perfect_detections_score_1_when_a_class_has_no_objects(
    dbtool: Program, train: Program, tmp_path: Path, protocol: str
) -> None:
    objects = [{"image_id": i, "category_id": 10 * (i + 1), "bbox": [4, 4, 16, 16]} for i in range(2)]
    images = [create_ppm(32, 32, seed) for seed in range(2)]
    dbtool("import", write_coco(tmp_path / "source", images, objects, ["cat", "dog", "fox"]), "store")
    (tmp_path / "results.json").write_text(json.dumps([entry | {"score": 0.9} for entry in objects]))
    command = ("score", "store", "results.json", "--ap", protocol)
    report = train(*command, "--json").json()
    assert report["mAP"] == pytest.approx(1)
    assert [row["name"] for row in report["classes"] if row["AP"] is None] == ["fox"]
    assert ["fox", "0", "excluded"] in [line.split() for line in train(*command).stdout.splitlines()]


def test_two_different_nets_of_one_name_are_ambiguous(project: Project) -> None:
    (project.directory / "experiment").mkdir()
    solver = project.write_file(
        "experiment/solver.prototxt", project.read_file(project.write_solver()).decode()
    )
    project.write_file("experiment/net.prototxt", NET)
    project.train("--solver", solver)
    project.write_file("experiment/net.prototxt", NET.replace("0.004", "0.008"))
    message = project.train.expect_error("--solver", solver).replace("\\", "/")
    assert "is ambiguous" in message and "experiment/net.prototxt" in message


@pytest.mark.skipif(bool(RUNNER) or os.name != "posix", reason="Windows has no SIGPIPE")
def test_training_survives_a_closed_log_pipe(project: Project) -> None:
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = project.train.start("--solver", project.write_solver(), "--out", "run", stderr=write_end)
    os.close(write_end)
    wait_for_exit(process)
    assert project.list_files("run/*.caffemodel") == [WEIGHTS]
    assert b"Optimization Done." in project.read_file("run/train.log")
