"""ImageData, MemoryData and DummyData."""

import math
import random
import statistics

import pytest
from test_train_extract import read_npy
from training_fixtures import CLASSIFIER, Project, parse_logged_values

HEAD = CLASSIFIER.replace('"conv"', '"data"')
WEIGHTS = "tiny_iter_2.caffemodel"
IMAGE_COUNT = 7


def format_data_layer(kind: str, settings: str) -> str:
    return f'layer {{ name: "data" type: "{kind}" top: "data" top: "label" {settings} }}'


def format_image_data_layer(settings: str = "", transform: str = "") -> str:
    block = f'source: "lists/all.txt" root_folder: "images/" batch_size: 3 {settings}'
    return format_data_layer("ImageData", f"image_data_param {{ {block} }} transform_param {{ {transform} }}")


def generate_pixels(seed: int) -> bytes:
    return random.Random(seed).randbytes(3 * 9 * 11)


@pytest.fixture
def image_project(project: Project) -> Project:
    for directory in "images", "lists":
        (project.directory / directory).mkdir()
    for i in range(IMAGE_COUNT):
        (project.directory / f"images/my {i}.ppm").write_bytes(b"P6 11 9 255\n" + generate_pixels(i))
    project.write_file("lists/all.txt", "".join(f"my {i}.ppm {i % 4}\n" for i in range(IMAGE_COUNT)))
    return project


def extract_blobs(
    project: Project, layers: str, *args: object, names: str = "data,label"
) -> list[list[float]]:
    """Returns the test net's blobs after two training steps."""
    project.write_file("net.prototxt", layers + HEAD)
    project.run_solver(*(["--train-data", args[0]] if args else []), max_iter=2, base_lr=0)
    files = [f"{name}.npy" for name in names.split(",")]
    command = ["--model", "net.prototxt", "--weights", WEIGHTS, "--blobs", names, "--out", ",".join(files)]
    project.train("extract", *command, *(["--test-data", *args] if args else []))
    return [read_npy(project.directory / name)[1] for name in files]


def test_image_data_preserves_pixels_and_order(image_project: Project) -> None:
    data, labels = extract_blobs(image_project, format_image_data_layer(transform="mean_value: 2 scale: 0.5"))
    assert labels == [i % 4 for i in range(IMAGE_COUNT)]
    assert data == [
        (value - 2) / 2 for i in range(IMAGE_COUNT) for c in (2, 1, 0) for value in generate_pixels(i)[c::3]
    ]


@pytest.mark.parametrize("is_color", [True, False])
def test_resized_images_match_convert_imageset(image_project: Project, is_color: bool) -> None:
    options = ["--resize_height=6", "--resize_width=8", f"--gray={str(not is_color).lower()}"]
    image_project.dbtool("convert_imageset", *options, "images/", "lists/all.txt", "resized")
    stored = 'data_param { source: "resized" batch_size: 3 } transform_param { crop_size: 5 }'
    expected = extract_blobs(image_project, format_data_layer("Data", stored))
    layer = format_image_data_layer(
        f"new_height: 6 new_width: 8 is_color: {str(is_color).lower()}", "crop_size: 5"
    )
    assert extract_blobs(image_project, layer) == expected
    image_project.dbtool("convert_imageset", "--encoded", "images/", "lists/all.txt", "whole")
    assert extract_blobs(image_project, layer, "whole") == expected
    [scores] = extract_blobs(image_project, layer, names="scores")
    options = ["--model", "net.prototxt", "--weights", WEIGHTS, "--json"]
    [prediction] = image_project.train("predict", *options, "images/my 0.ppm").json()
    exponentials = [math.exp(score - max(scores[:4])) for score in scores[:4]]
    best = prediction["classes"][0]
    assert best["label"] == exponentials.index(1)
    assert best["score"] == pytest.approx(1 / sum(exponentials), abs=1e-3)


def test_shuffle_and_rand_skip_yield_each_image_once(image_project: Project) -> None:
    def get_image_order(settings: str) -> list[float]:
        return extract_blobs(image_project, format_image_data_layer(settings))[0][:: 3 * 9 * 11]

    plain, skipped, shuffled = (
        get_image_order(""),
        get_image_order("rand_skip: 7"),
        get_image_order("shuffle: true"),
    )
    assert skipped in [plain[i:] + plain[:i] for i in range(1, IMAGE_COUNT)]
    assert shuffled != plain and sorted(shuffled) == sorted(plain)


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("my 1.ppm cat", "line 2: the label 'cat'"),
        ("my 1.ppm", "line 2: has no label"),
        ("my 1.ppm 4", "its label is 4"),
        ("lost.ppm 1", "line 2: images/lost.ppm"),
    ],
)
def test_invalid_list_line_is_reported_with_its_number(
    image_project: Project, line: str, expected_error: str
) -> None:
    image_project.write_file("lists/all.txt", f"my 0.ppm 0\n{line}\n")
    image_project.write_file("net.prototxt", format_image_data_layer() + HEAD)
    assert expected_error in image_project.expect_solver_error()


def test_ignored_fields_are_logged(image_project: Project) -> None:
    other = 'layer { type: "Data" top: "x" data_param { source: "store/test" batch_size: 3 %s } }'
    net = (
        format_image_data_layer("scale: 2 mirror: true") + other % "rand_skip: 1 prefetch: 2 backend: LEVELDB"
    )
    log = image_project.train(
        "time", "--model", image_project.write_file("net.prototxt", net), "--data-only"
    ).stderr
    for field in "scale", "mirror", "rand_skip", "prefetch", "backend":
        assert f"{field} has no effect" in log
    image_project.write_file("net.prototxt", format_image_data_layer("new_height: 4") + HEAD)
    assert "new_width" in image_project.expect_solver_error()


def test_memory_data_reads_a_store_or_reports_an_error(project: Project) -> None:
    expected = extract_blobs(
        project, format_data_layer("Data", 'data_param { source: "store/test" batch_size: 8 }')
    )
    shape = project.dbtool("info", "store/test", "--json").json()["shape"]
    sizes = " ".join(f"{name}: {size}" for name, size in shape.items())
    layer = format_data_layer("MemoryData", f"memory_data_param {{ batch_size: 8 {sizes} }}")
    assert extract_blobs(project, layer, "store/test") == expected
    assert "--train-data" in project.expect_solver_error()
    assert "random input" in project.train("time", "--model", "net.prototxt", "--iterations", 1).stderr
    project.write_file("net.prototxt", layer.replace("height: ", "height: 1") + HEAD)
    assert "memory_data_param" in project.expect_solver_error("--train-data", "store/test")


DUMMY = """dummy_data_param { num: 50 channels: 3 channels: 1 height: 2 height: 1 width: 1
    data_filler { type: "gaussian" mean: 4 } data_filler { value: 2 } }"""


def test_random_dummy_data_is_resampled_each_pass_and_reproducible(project: Project) -> None:
    data, labels = extract_blobs(project, format_data_layer("DummyData", DUMMY))
    assert labels == [2] * 50
    assert len(data) == 300 and statistics.mean(data) == pytest.approx(4, abs=0.25)
    losses = parse_logged_values(
        project.run_solver(base_lr=0, snapshot=7, test_iter=2, test_interval=9).stderr, "loss"
    )
    assert len(set(losses.values())) == len(losses) > 10
    resumed = parse_logged_values(
        project.run_solver("--snapshot", "tiny_iter_7.solverstate", base_lr=0).stderr, "loss"
    )
    assert 7 in resumed and resumed.items() <= losses.items()
    assert "no Data layer" in project.train.expect_error("time", "--model", "net.prototxt", "--data-only")
    project.write_file("net.prototxt", format_data_layer("DummyData", DUMMY.replace("width: 1", "")) + HEAD)
    assert "'width' is given 0 times" in project.expect_solver_error()


def test_constant_dummy_data_trains(project: Project) -> None:
    shapes = "dummy_data_param { shape { dim: 4 dim: 3 } shape { dim: 4 } data_filler { value: 1 } }"
    project.write_file("net.prototxt", format_data_layer("DummyData", shapes) + HEAD)
    losses = parse_logged_values(project.run_solver().stderr, "loss")
    assert losses[19] < losses[0] / 4


def test_dummy_data_resizes_for_a_partial_last_batch(project: Project) -> None:
    layers = format_data_layer("Data", 'data_param { source: "store/test" batch_size: 8 }')
    layers += """layer { type: "DummyData" top: "noise" top: "fixed" dummy_data_param {
        shape { dim: 8 dim: 2 } shape { dim: 3 } data_filler { type: "uniform" } } }"""
    noise, fixed = extract_blobs(project, layers, names="noise,fixed")
    assert (len(set(noise)), len(fixed)) == (30 * 2, 4 * 3)
