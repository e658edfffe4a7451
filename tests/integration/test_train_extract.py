"""`train extract` saves blobs record by record, and `train summary` reports a net's shapes and costs."""

import ast
import math
import struct
from pathlib import Path
from typing import Any

import pytest
from databases import create_gray_png, encode_field, read_database
from programs import Program
from synthetic import generate_stripes
from training_fixtures import Project

WEIGHTS = "tiny_iter_20.caffemodel"
EXTRACT = ["extract", "--model", "net.prototxt", "--weights", WEIGHTS]

DEPLOY = """
input: "data" input_shape { dim: [2, 1, 8, 8] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 } }
layer { name: "a" type: "Convolution" bottom: "conv" top: "a" param { name: "w" }
        convolution_param { num_output: 6 kernel_size: 1 group: 2 bias_term: false } }
layer { name: "b" type: "Convolution" bottom: "conv" top: "b" param { name: "w" }
        convolution_param { num_output: 6 kernel_size: 1 group: 2 bias_term: false } }
layer { type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }
layer { name: "mean" type: "Pooling" bottom: "sum" top: "mean" pooling_param { global_pooling: true } }
layer { name: "ip" type: "InnerProduct" bottom: "mean" top: "ip" inner_product_param { num_output: 5 } }
"""


def read_npy(path: Path) -> tuple[tuple[int, ...], list[float]]:
    content = path.read_bytes()
    assert content[:8] == b"\x93NUMPY\x01\x00"
    start = 10 + int.from_bytes(content[8:10], "little")
    header = ast.literal_eval(content[10:start].decode())
    assert (start % 64, header["descr"], header["fortran_order"]) == (0, "<f4", False)
    return header["shape"], list(struct.unpack(f"<{math.prod(header['shape'])}f", content[start:]))


def test_extracted_features_match_each_record(project: Project) -> None:
    project.run_solver()
    blobs = ["data", "label", "conv", "scores", "loss"]
    paths = [f"out/{name}.npy" for name in blobs]
    result = project.train(*EXTRACT, "--blobs", ",".join(blobs), "--out", ",".join(paths), "--json").json()
    shapes, (data, labels, conv, scores, _) = zip(
        *(read_npy(project.directory / path) for path in paths), strict=True
    )
    assert shapes == ((30, 1, 7, 7), (30,), (30, 4, 5, 5), (30, 4), (4,))
    assert (result["records"], tuple(tuple(blob["shape"]) for blob in result["blobs"])) == (30, shapes)
    samples = generate_stripes(30, seed=1)
    assert labels == samples.labels
    cropped = [image[8 * y + x] for image in samples.images for y in range(7) for x in range(7)]
    assert data == pytest.approx([0.004 * pixel for pixel in cropped])
    assert min(conv) == 0 < max(conv)
    rows = [scores[offset : offset + 4] for offset in range(0, 120, 4)]
    losses = [
        math.log(sum(map(math.exp, row))) - row[int(label)] for row, label in zip(rows, labels, strict=True)
    ]
    assert sum(losses) / 30 == pytest.approx(project.score_weights(WEIGHTS)["loss"], rel=1e-5)


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_extract_features_arguments_write_a_caffe_database(project: Project, backend: str) -> None:
    project.run_solver()
    project.train("extract", WEIGHTS, "net.prototxt", "conv,conv", "db,conv.npy", 2, backend, "CPU")
    _, values = read_npy(project.directory / "conv.npy")
    shape = encode_field(1, 4) + encode_field(2, 5) + encode_field(3, 5)
    assert read_database(project.directory / "db") == [
        (
            b"%010d" % row,
            shape + b"".join(encode_field(6, value) for value in values[100 * row : 100 * row + 100]),
        )
        for row in range(16)
    ]


def test_a_failed_extraction_leaves_nothing(project: Project) -> None:
    project.run_solver()
    project.write_file("old.npy", "old")
    before = project.list_files("*")
    for blobs, paths, status, expected_error in [
        ("scores,covn", "a.npy,db", 1, "did you mean 'conv'?"),
        ("scores,conv", "a.npy", 2, "one output for each blob"),
        ("scores,conv", "a.npy,./a.npy", 1, "a file of its own"),
        ("scores,conv,conv", "old.npy,db,store", 1, "store"),
    ]:
        assert expected_error in project.train.expect_error(
            *EXTRACT, "--blobs", blobs, "--out", paths, status=status
        )
    shard = project.directory / "store/test/shard-00000/data.mdb"
    last = generate_stripes(30, seed=1).images[-1]
    shard.write_bytes(shard.read_bytes().replace(last, last[::-1]))
    assert "corrupt" in project.train.expect_error(*EXTRACT, "--blobs", "conv,conv", "--out", "old.npy,db")
    assert (project.list_files("*"), project.read_file("old.npy")) == (before, b"old")


def test_a_summary_counts_shapes_parameters_and_flops(train: Program) -> None:
    def run_summary(*args: object) -> Any:
        return train("summary", "--model", "deploy.prototxt", "--json", *args).json()

    (train.directory / "deploy.prototxt").write_text(DEPLOY)
    report = run_summary()
    layers = report["layers"]
    assert [layer["parameters"] for layer in layers] == [0, 40, 12, 0, 0, 0, 35]
    assert [layer["flops"] // 4 for layer in layers] == [0, 36 * 36, 36 * 12, 36 * 12, 0, 0, 30]
    assert (layers[1]["tops"], layers[1]["top_bytes"]) == ([{"name": "conv", "shape": [2, 4, 6, 6]}], 1152)
    assert (report["parameters"], report["gradient_bytes"]) == (87, 4 * 87)
    assert report["flops"] == sum(layer["flops"] for layer in layers)
    assert 0 < run_summary("--phase", "TEST")["working_bytes"] < report["working_bytes"]
    assert run_summary("--shape", "3,20,11", "--batch-size", 5)["layers"][1]["tops"][0]["shape"] == [
        5,
        4,
        18,
        9,
    ]
    assert "conv: 2 x 4 x 6 x 6" in train("summary", "--model", "deploy.prototxt").stdout


def test_a_deploy_net_predicts_at_another_size(project: Project) -> None:
    project.run_solver()
    (project.directory / "grey.png").write_bytes(create_gray_png(90))
    convolution = DEPLOY[: DEPLOY.index('layer { name: "a"')]
    predict = [
        "predict",
        "--model",
        project.write_file("deploy", convolution),
        "--weights",
        WEIGHTS,
        "grey.png",
    ]
    default_size, larger = (
        project.train(*predict, "--top", 999, *size).stdout for size in ([], ["--shape", "1,9,12"])
    )
    assert len(larger.splitlines()) - len(default_size.splitlines()) == 4 * (7 * 10 - 6 * 6)
