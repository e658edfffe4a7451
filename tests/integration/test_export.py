"""`train export` writes nets that give our outputs in ONNX Runtime, Caffe and OpenCV."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from detection_fixtures import ADAM, CLASS_NAMES, DETECTOR, import_scenes
from exported_layers import (
    DYNAMIC_BATCH_LAYERS,
    FIXED_BATCH_LAYERS,
    STEM,
    format_convolution,
    format_layer,
    format_reshape,
)
from programs import ROOT, SANITIZED, Program
from test_formats_real import extract_archive
from test_train_caffe import CAFFE
from test_train_extract import read_npy
from training_fixtures import CLASSIFIER, DATA_LAYERS, NET, Project

RUNTIME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "shardline/onnx")
OPENCV = CAFFE.parents[2] / "inference/bin/python"
needs_runtime = pytest.mark.skipif(
    not (RUNTIME / "installed").exists(), reason="no ONNX Runtime; tools/onnx-runtime installs it"
)

WEIGHTS = "tiny_iter_20.caffemodel"
FILES = ("--model", "net.prototxt", "--weights", WEIGHTS)
LOSS = CLASSIFIER.replace('"conv"', '"data"')

Array = tuple[tuple[int, ...], list[float]]


def run_onnx(directory: Path, *runs: list[Array], model: str = "net.onnx") -> Any:
    (directory / "feeds.json").write_text(json.dumps(runs))
    command = [RUNTIME / "bin/python", ROOT / "tests/integration/run_onnx.py", model, "feeds.json"]
    result = subprocess.run(list(map(str, command)), cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def extract_blobs(
    train: Program, files: tuple[object, ...], blobs: list[str], batch: int
) -> dict[str, Array]:
    """Returns Shardline's blobs for the first batch."""
    paths = [f"ours/{i}.npy" for i in range(len(blobs))]
    shutil.rmtree(train.directory / "ours", ignore_errors=True)
    lists = ["--blobs", ",".join(blobs), "--out", ",".join(paths)]
    train("extract", *files, *lists, "--batch-size", batch, "--iterations", 1)
    return {name: read_npy(train.directory / path) for name, path in zip(blobs, paths, strict=True)}


def assert_blobs_close(onnx_blobs: dict[str, Array], actual: dict[str, Array]) -> None:
    for name, (shape, values) in onnx_blobs.items():
        assert [n for n in shape if n > 1] == [n for n in actual[name][0] if n > 1], name
        assert values == pytest.approx(actual[name][1], abs=1e-4), name


def compare_with_onnx(train: Program, files: tuple[object, ...], *batches: int) -> Any:
    """Runs net.onnx on batches of those sizes, and checks every output against ours."""
    outputs = list(run_onnx(train.directory)["outputs"])
    actual = [extract_blobs(train, files, ["data", *outputs], batch) for batch in batches]
    observed = run_onnx(train.directory, *([blobs["data"]] for blobs in actual))
    for onnx_blobs, blobs in zip(observed["runs"], actual, strict=True):
        assert_blobs_close(onnx_blobs, blobs)
    return observed


def prepare_layers(project: Project, layers: list[str]) -> None:
    """Trains the layers for as long as BatchNorm needs, and leaves them in a net without a loss."""
    project.write_file("net.prototxt", DATA_LAYERS + "".join(STEM + layers) + LOSS)
    project.run_solver("--batch-size", 3, display=None)
    project.write_file("net.prototxt", DATA_LAYERS + "".join(STEM + layers))


def find_unconsumed_tops(layers: list[str]) -> set[str]:
    tops, bottoms = (re.findall(rf"{side}: (\[.*?\])", "".join(layers)) for side in ("top", "bottom"))
    return set(re.findall(r"\w+", str(tops))) - set(re.findall(r"\w+", str(bottoms)))


@needs_runtime
def test_layers_match_with_a_dynamic_batch(project: Project) -> None:
    prepare_layers(project, DYNAMIC_BATCH_LAYERS)
    assert "fixed" not in project.train("export", *FILES, "--out", "net.onnx").stderr
    observed = compare_with_onnx(project.train, FILES, 2, 3)
    assert observed["inputs"] == {"data": ["batch", 1, 7, 7]}
    assert set(observed["outputs"]) == find_unconsumed_tops(STEM + DYNAMIC_BATCH_LAYERS)


@needs_runtime
def test_fixed_batch_layers_match(project: Project) -> None:
    prepare_layers(project, FIXED_BATCH_LAYERS)
    project.train("export", *FILES, "--out", "net.onnx", "--batch-size", 3)
    observed = compare_with_onnx(project.train, FILES, 3)
    assert observed["inputs"] == {"data": [3, 1, 7, 7]}
    assert set(observed["outputs"]) == find_unconsumed_tops(STEM + FIXED_BATCH_LAYERS)


def test_every_layer_type_is_tested_or_known_not_to_export() -> None:
    types = set(re.findall(r'\{"(\w+)",\s+sl_lower', (ROOT / "train/layers/registry.c").read_text()))
    tested = set(
        re.findall(
            r"""type: ['"](\w+)""", "".join(STEM + DYNAMIC_BATCH_LAYERS + FIXED_BATCH_LAYERS) + DETECTOR
        )
    )
    dropped = {name for name in types if re.search("Loss|Data|Accuracy|Evaluate", name)}
    assert types - tested - dropped == {"DetectionOutput", "Filter", "Input"}


@needs_runtime
def test_deploy_net_supports_multiple_inputs_and_a_fixed_batch(project: Project) -> None:
    project.run_solver()
    inputs = 'input: ["a", "unread", "b"] input_shape: [{ dim: [2, 3] }, { dim: 2 }, { dim: [2, 3] }]\n'
    final_layers = [
        ("", "batch"),
        (format_reshape("sum", "turned", 3, 2), 2),
        (format_layer("Slice", "sum", "c d", "slice", "axis: 0"), 2),
    ]
    for final_layer, batch in final_layers:
        project.write_file("net.prototxt", inputs + format_layer("Eltwise", "a b", "sum") + final_layer)
        log = project.train("export", *FILES, "--out", "net.onnx").stderr
        assert bool(re.search(r"batch is fixed at 2.*net.prototxt:3:", log)) == (batch == 2)
        observed = run_onnx(project.directory, [((2, 3), [1, 2, 3, 4, 5, 6]), ((2, 3), [10] * 6)])
        assert (observed["inputs"], list(observed["metadata"])) == (
            {"a": [batch, 3], "b": [batch, 3]},
            ["class_names"],
        )
        assert sorted(y for _, values in observed["runs"][0].values() for y in values) == list(range(11, 17))


@needs_runtime
def test_snapshot_exports_without_data_with_preprocessing_metadata(project: Project) -> None:
    project.dbtool("mean", "store/train", "mean.binaryproto")
    project.write_file(
        "net.prototxt", NET.replace("crop_size: 7", 'crop_size: 6 mean_file: "mean.binaryproto"')
    )
    project.run_solver()
    project.dbtool("get", "store/test", 0, "first.png")
    data = extract_blobs(project.train, FILES, ["data"], 1)["data"]
    shutil.rmtree(project.directory / "store")
    (project.directory / "mean.binaryproto").unlink()
    [prediction] = project.train("predict", *FILES, "first.png", "--json").json()
    scores = [entry["score"] for entry in sorted(prediction["classes"], key=lambda entry: entry["label"])]

    assert project.train("export", *FILES, "--out", "new/net.onnx", "--json").json()["path"] == "new/net.onnx"
    observed = run_onnx(project.directory, [data], model="new/net.onnx")
    assert_blobs_close(observed["runs"][0], {"prob": ((1, 4), scores)})
    metadata = observed["metadata"]
    means = [value for row in metadata.pop("mean")[0] for value in row]
    assert metadata == {
        "colors": "GRAY",
        "resize": {"mode": "WARP", "height": 8, "width": 8, "interpolation": "LINEAR"},
        "crop": {"height": 6, "width": 6},
        "scale": 0.004,
        "class_names": ["0", "1", "2", "3"],
    }
    pixels = [value / 0.004 + mean for value, mean in zip(data[1], means, strict=True)]
    assert pixels == pytest.approx([round(pixel) for pixel in pixels], abs=1e-3)
    project.train("export", *FILES, "--out", "net.onnx", "--pixels")
    observed = run_onnx(project.directory, [(data[0], pixels)])
    assert_blobs_close(observed["runs"][0], {"prob": ((1, 4), scores)})
    assert (observed["metadata"]["mean"], observed["metadata"]["scale"]) == ([[[0]]], 1)

    project.train("export", *FILES, "--out", "deploy.prototxt")
    text = project.read_file("deploy.prototxt").decode()
    assert '# mean_file: "deploy.mean.binaryproto"\n# scale: 0.004\n' in text
    assert re.findall(r'^  type: "(\w+)"', text, re.M)[::6] == ["Input", "Softmax"]
    deploy_options = ["--model", "deploy.prototxt", "--weights", WEIGHTS, "--mean", "deploy.mean.binaryproto"]
    assert project.train("predict", *deploy_options, "first.png", "--json").json() == [prediction]


def format_detection_output(top: str, offsets: str, settings: str) -> str:
    return format_layer(
        "DetectionOutput", f"{offsets} odds priors", top, "detection_output", f"num_classes: 3 {settings}"
    )


@needs_runtime
def test_onnx_detections_match_row_for_row(project: Project) -> None:
    heads = [
        format_layer(
            "PriorBox", "x data", "priors", "prior_box", "min_size: 3 variance: [0.1, 0.1, 0.2, 0.2]"
        ),
        format_convolution("data", "each", "num_output: 12 kernel_size: [3, 2]"),
        format_convolution("data", "scores3", "num_output: 3 kernel_size: [3, 2]"),
        format_layer("Power", "scores3", "raised", "power", "shift: 0.5"),
        format_layer("Clip", "raised", "odds", "clip", "min: 0 max: 1"),  # Many are tied.
    ]
    outputs = [
        ("z", "code_type: CENTER_SIZE keep_top_k: 9 confidence_threshold: 0.2 nms_param { top_k: 12 }"),
        ("z", "code_type: CORNER_SIZE background_label_id: -1 nms_param { nms_threshold: 0.45 }"),
        ("z", "variance_encoded_in_target: true background_label_id: 1"),
        ("z", "confidence_threshold: 1 keep_top_k: 4"),
        ("z", "nms_param { nms_threshold: 2 top_k: 5 }"),
        ("each", "code_type: CENTER_SIZE share_location: false keep_top_k: 20"),
    ]
    prepare_layers(project, heads)
    import_scenes(project, "boxes", CLASS_NAMES[:2])
    transform = "scale: 0.004 force_gray: true resize_param { height: 7 width: 7 }"
    data = format_layer(
        "AnnotatedData", "", "data label", "transform", transform + '} data_param { source: "boxes"'
    )
    final_layers = [format_detection_output(f"found{i}", *entry) for i, entry in enumerate(outputs)]
    project.write_file("net.prototxt", data + "".join(STEM + heads + final_layers))
    project.train("export", *FILES, "--out", "net.onnx")
    onnx_outputs = compare_with_onnx(project.train, FILES, 1, 3)["runs"][0]
    counts = [sum(label >= 0 for label in onnx_outputs[f"found{i}"][1][1::7]) for i in range(len(outputs))]
    assert [count > 3 for count in counts] == [True, True, True, False, True, True]


@pytest.fixture
def detector(project: Project) -> Project:
    import_scenes(project, "boxes", CLASS_NAMES[:2])
    project.write_file("net.prototxt", DETECTOR)
    project.run_solver(**ADAM | {"max_iter": 20})
    return project


@needs_runtime
def test_a_training_net_exports_as_a_detector(detector: Project) -> None:
    detector.train("export", *FILES, "--out", "net.onnx")
    detector.train("export", *FILES, "--out", "deploy.prototxt")
    deploy = detector.read_file("deploy.prototxt").decode()
    data_layers = DETECTOR[: DETECTOR.index('layer { name: "conv"')]
    detector.write_file("test.prototxt", data_layers + deploy[deploy.index('layer {\n  name: "conv"') :])
    observed = compare_with_onnx(detector.train, ("--model", "test.prototxt", "--weights", WEIGHTS), 2)
    assert list(observed["outputs"]) == ["detection_out"]
    assert max(observed["runs"][0]["detection_out"][1][2::7]) > 0.1
    metadata = observed["metadata"]
    assert (metadata["class_names"][1:], metadata["colors"], metadata["mean"]) == (
        CLASS_NAMES[:2],
        "BGR",
        [[[60]]] * 3,
    )


@needs_runtime
def test_arbitrary_bytes_in_names_are_escaped(project: Project) -> None:
    escaped_name = r"a\"b\\c\n} # \303\251"
    net = NET.replace('"data" top: "label"', f'"{escaped_name}" top: "label"').replace(
        'm: "data"', f'm: "{escaped_name}"'
    )
    final_layers = [r"\377", r"\376", "", "prob", "conv#3"]
    net += "".join(f'layer {{ type: "TanH" bottom: "scores" top: "{top}" }}' for top in final_layers)
    project.write_file("net.prototxt", r'name: "\377\n"' + net)
    project.run_solver()
    names = ['"quoted"', "back\\slash", "</b> \u00e9\u2028", "# }"]
    (project.directory / "names.txt").write_text("\n".join(names), encoding="utf-8")
    project.train("export", *FILES, "--out", "deploy.prototxt", "--labels", "names.txt")
    text = project.read_file("deploy.prototxt").decode("ascii")
    assert f"# class_names: {json.dumps(names)}\n".lower() in text.lower()
    assert f'top: "{escaped_name}"'.replace(r"\n", r"\012") in text
    for model in ("net", "deploy"):
        files = ["--model", f"{model}.prototxt", "--weights", WEIGHTS, "--labels", "names.txt"]
        project.train("export", *files, "--out", f"{model}.onnx")
    assert project.read_file("net.onnx") == project.read_file("deploy.onnx")
    observed = run_onnx(project.directory)
    assert (list(observed["inputs"]), observed["metadata"]["class_names"]) == (['a"b\\c\n} # \u00e9'], names)
    assert len(observed["outputs"]) == 6
    assert {"prob", "prob_", "conv#3"} < set(observed["outputs"])


def test_export_error_gives_the_location_and_keeps_the_old_file(project: Project) -> None:
    project.run_solver()
    project.write_file("net.onnx", "old")
    start = 'input: "x" input_shape { dim: [1, 4] } input: "priors" input_shape { dim: [1, 2, 4] }\n'
    eta = "num_classes: 4 nms_param { nms_threshold: 0.7 eta: 0.9 }"
    for last, expected_hint in [
        (
            format_layer("Reduction", "x", "s", "reduction", "axis: 1")[:-1]
            + format_layer("Filter", "x s", "y"),
            "outside",
        ),
        ('layer { name: "y" type: "Dropout" bottom: "x" top: "y" phase: TRAIN }', "remove its phase"),
        (format_layer("DetectionOutput", "x x priors", "y", "detection_output", eta), "remove eta"),
    ]:
        project.write_file("odd.prototxt", start + last)
        message = project.train.expect_error(
            "export", "--model", "odd.prototxt", *FILES[2:], "--out", "net.onnx"
        )
        assert re.match(rf"odd.prototxt:2:\d+: layer 'y': .*{expected_hint}", message)
    assert (project.read_file("net.onnx"), project.list_files("net.onnx*")) == (b"old", ["net.onnx"])
    assert "another name" in project.train.expect_error("export", *FILES, "--out", "./net.prototxt", status=2)
    assert ".onnx or .prototxt" in project.train.expect_error("export", *FILES, "--out", "net.pb", status=2)
    assert "for ONNX" in project.train.expect_error(
        "export", *FILES, "--out", "a.prototxt", "--pixels", status=2
    )
    assert project.read_file("net.prototxt").decode() == NET


PEERS = {
    CAFFE.with_name("python"): "import caffe; net = caffe.Net('deploy.prototxt', weights, caffe.TEST); "
    "y = net.forward(data=x)['prob']",
    OPENCV: "import cv2; net = cv2.dnn.readNetFromCaffe('deploy.prototxt', weights); net.setInput(x); "
    "y = net.forward()",
}


def run_peer(python: Path, directory: Path) -> Any:
    """The output of deploy.prototxt for the first blob that extract_blobs() saved."""
    if not python.exists() or SANITIZED:
        pytest.skip("needs the programs that bench/peers.py installs, and no sanitizer")
    script = f"import numpy; x = numpy.load('ours/0.npy'); weights = '{WEIGHTS}'; {PEERS[python]}; "
    command = [str(python), "-c", script + "print(y.ravel().tolist())"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("python", PEERS, ids=["Caffe", "OpenCV"])
def test_caffe_and_opencv_run_the_exported_deploy_net(project: Project, python: Path) -> None:
    depthwise = format_convolution("conv", "mixed", "kernel_size: 3", "ConvolutionDepthwise")
    net = NET.replace(CLASSIFIER, depthwise + CLASSIFIER.replace('"conv"', '"mixed"'))
    project.write_file("net.prototxt", net)
    project.run_solver("--num-classes", 5)
    project.train("export", *FILES, "--out", "deploy.prototxt")
    project.write_file("net.prototxt", net + format_layer("Softmax", "scores", "prob"))
    actual = extract_blobs(project.train, FILES, ["data", "prob"], 1)["prob"][1]
    assert run_peer(python, project.directory) == pytest.approx(actual, abs=1e-4)


def test_opencv_detections_match_with_the_deploy_net(detector: Project) -> None:
    detector.train("export", *FILES, "--out", "deploy.prototxt")
    extract_blobs(detector.train, FILES, ["data"], 1)
    rows = run_peer(OPENCV, detector.directory)
    [prediction] = detector.train("predict", *FILES, "boxes-source/00.ppm", "--threshold", 0, "--json").json()
    scores = sorted((score for score in rows[2::7] if score > 0), reverse=True)
    assert scores == pytest.approx([box["score"] for box in prediction["boxes"]], abs=1e-4)


@needs_runtime
@pytest.mark.skipif(SANITIZED, reason="real nets take minutes under the sanitizers")
@pytest.mark.parametrize(
    ("net", "weights", "shape"),
    [
        ("nets/bvlc/examples/mnist/lenet.prototxt", "lenet_iter_10000", (1, 28, 28)),
        ("nets/bvlc/examples/cifar10/cifar10_quick.prototxt", "cifar10_quick_iter_5000", (3, 32, 32)),
        ("weights/yufacedetectnet-open-v1.prototxt", "yufacedetectnet-open-v1", (3, 240, 320)),
    ],
)
def test_published_nets_give_our_outputs(
    train: Program, dbtool: Program, real_data: Path, net: str, weights: str, shape: tuple[int, int, int]
) -> None:
    trained = ("--weights", real_data / f"weights/{weights}.caffemodel")
    for out in ("net.onnx", "deploy.prototxt"):
        train("export", "--model", real_data / net, *trained, "--out", out)
    extract_archive(real_data / "voc100.tar.gz", train.directory)
    dbtool("import", "voc100/gts/coco_format_v1", "photos", "--images", "voc100/images")
    transform = f"force_gray: {int(shape[0] == 1)} resize_param {{ height: {shape[1]} width: {shape[2]} }}"
    data = format_layer(
        "AnnotatedData", "", "data label", "transform", transform + '} data_param { source: "photos"'
    )
    deploy = (train.directory / "deploy.prototxt").read_text()
    (train.directory / "test.prototxt").write_text(data + deploy[deploy.index("\n}\n") + 3 :])
    assert compare_with_onnx(train, ("--model", "test.prototxt", *trained), 2)["inputs"] == {
        "data": ["batch", *shape]
    }
