"""Windows-specific behavior, under Wine: path syntaxes, and store portability."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from programs import NATIVE_BUILD, Program

pytestmark = pytest.mark.skipif(not NATIVE_BUILD, reason="`make test-windows` runs these")
BACKENDS = ["lmdb", "leveldb"]


def to_windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


@pytest.mark.parametrize("backend", BACKENDS)
def test_stores_are_portable_between_systems(dbtool: Program, tiny_idx: Path, backend: str) -> None:
    linux = replace(dbtool, native=True)
    for writer, reader, name in ((dbtool, linux, "from-windows"), (linux, dbtool, "from-linux")):
        writer("import", tiny_idx, name, "--split", "train", "--backend", backend, "--shard-size", "32KiB")
        assert reader("verify", name, "--json").json()["ok"]
        for command in (["ls", name], ["ls", f"{name}/shard-00000"], ["get", name, 99, "-", "--raw"]):
            assert reader(*command).output == writer(*command).output


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_windows_path_syntax_works(
    dbtool: Program, tiny_idx: Path, tmp_path: Path, backend: str
) -> None:
    share = Path(os.environ["WINEPREFIX"], "dosdevices/unc/localhost", f"share{os.getpid()}")
    share.parent.mkdir(parents=True, exist_ok=True)
    share.symlink_to(tmp_path)
    deep = "\\".join(["很长 的名字" * 8] * 8)
    try:
        for windows_path, name in [
            (to_windows_path(tmp_path / "drive") + "\\", "drive"),
            (".\\a\\..\\relative", "relative"),
            ("\\\\?\\" + to_windows_path(tmp_path / "prefixed"), "prefixed"),
            (f"\\\\localhost\\{share.name}\\unc", "unc"),
            (deep, deep.replace("\\", "/")),
        ]:
            dbtool("import", to_windows_path(tiny_idx), windows_path, "--split", "test", "--backend", backend)
            assert (tmp_path / name / "manifest.json").is_file()
            assert dbtool("verify", windows_path, "--json").json()["records"] == 30
    finally:
        share.unlink()


@pytest.mark.parametrize("backend", BACKENDS)
def test_mnist_in_a_chinese_directory(real_data: Path, tmp_path: Path, backend: str) -> None:
    directory = tmp_path / "训练 数据"
    shutil.copytree(real_data / "mnist", directory / "下载")
    shutil.copytree(real_data / "nets/bvlc/examples/mnist", directory / "examples/mnist")
    dbtool, train = Program("dbtool", directory), Program("train", directory)
    assert "库" in dbtool("import", "下载", "库", "--backend", backend, "--shard-size", "20MB").stdout
    assert dbtool("verify", "库\\train", "--json").json()["records"] == 60000

    data = ["--train-data", "库\\train", "--test-data", to_windows_path(directory / "库/test")]
    solver_options = ["--solver", "examples\\mnist\\lenet_solver.prototxt", *data]
    train(*solver_options, "--max-iter", 20, "--out", "整个")
    train(*solver_options, "--max-iter", 10, "--out", "一半")
    train(*solver_options, "--max-iter", 20, "--out", "一半", "--snapshot", "一半\\lenet_iter_10.solverstate")
    uninterrupted, resumed = (directory / run / "lenet_iter_20.caffemodel" for run in ("整个", "一半"))
    assert uninterrupted.read_bytes() == resumed.read_bytes()

    weights = to_windows_path(real_data / "weights/lenet_iter_10000.caffemodel")
    scores = train(
        "test",
        "--model",
        "examples\\mnist\\lenet_train_test.prototxt",
        "--weights",
        weights,
        *data[2:],
        "--json",
    )
    assert scores.json()["accuracy"] == pytest.approx(0.9905, abs=1e-6)
