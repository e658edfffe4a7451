"""Nets and solvers, from Python."""

import gc
import logging
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import shardline
from package import needs_library, needs_posix
from programs import wait_for_exit
from training_fixtures import NET, Project, parse_logged_values

pytestmark = needs_library

DEPLOY = """
force_backward: true
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 3, 4, 5] } } }
layer { name: "conv" type: "Convolution" bottom: "x" top: "conv"
        convolution_param { num_output: 6 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "relu" }
layer { name: "fc" type: "InnerProduct" bottom: "relu" top: "y"
        inner_product_param { num_output: 7 weight_filler { type: "xavier" } } }
"""
X = np.random.default_rng(0).normal(size=(2, 3, 4, 5))


@pytest.fixture(autouse=True)
def isolated_directory_and_device(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    Path("deploy.prototxt").write_text(DEPLOY)
    yield
    shardline.set_mode_cpu()


@pytest.fixture
def net() -> shardline.Net:
    return shardline.Net("deploy.prototxt", shardline.TEST)


def is_close(actual: object, expected: object) -> bool:
    return bool(np.allclose(np.array(actual), np.array(expected), atol=1e-4))


def test_a_net_lists_its_blobs_and_parameters(net: shardline.Net) -> None:
    assert (list(net.blobs), net.inputs, net.outputs) == (["x", "conv", "relu", "y"], ["x"], ["y"])
    shapes = {layer: [blob.data.shape for blob in blobs] for layer, blobs in net.params.items()}
    assert shapes == {"conv": [(6, 3, 1, 1), (6,)], "fc": [(7, 120), (7,)]}
    y = net.blobs["y"]
    assert (y.num, y.channels, y.height, y.width, y.count) == (2, 7, 1, 1, 14)


def test_forward_and_backward_match_numpy(net: shardline.Net) -> None:
    net.blobs["x"].data[...] = X
    net.params["conv"][1].data += 0.25
    kernel, matrix = net.params["conv"][0].data[:, :, 0, 0], net.params["fc"][0].data
    conv = np.einsum("oc,nchw->nohw", kernel, X) + 0.25
    flat = np.maximum(conv, 0).reshape(2, -1)
    results = net.forward(blobs=["conv"])
    assert is_close(results["y"], flat @ matrix.T) and is_close(results["conv"], conv)

    dy = np.arange(14).reshape(2, 7) / 10
    dconv = (dy @ matrix).reshape(conv.shape) * (conv > 0)
    assert is_close(net.backward(y=dy)["x"], np.einsum("oc,nohw->nchw", kernel, dconv))
    assert is_close(net.params["fc"][0].diff, dy.T @ flat) and is_close(net.blobs["conv"].diff, dconv)


def test_array_views_track_later_passes_and_outlive_the_net() -> None:
    net = shardline.Net("deploy.prototxt")
    y, bias = net.forward(x=X)["y"], net.params["fc"][1].data
    before = y.copy()
    bias += 1
    net.forward()
    del net, bias
    gc.collect()
    assert is_close(y, before + 1)


def test_an_input_can_be_reshaped(net: shardline.Net) -> None:
    old = net.forward(x=X)["y"]
    expected = old.copy()
    net.blobs["x"].reshape(4, 3, 4, 5)
    net.reshape()
    assert net.blobs["y"].shape == (4, 7) and np.isfinite(old).all()
    assert is_close(net.forward(x=np.concatenate([X, X]))["y"][2:], expected)


def test_weights_round_trip_through_files(net: shardline.Net) -> None:
    net.params["fc"][1].data = range(7)
    net.save(Path("w.caffemodel"))
    copied = shardline.Net("deploy.prototxt", seed=5)
    assert not is_close(copied.forward(x=X)["y"], net.forward(x=X)["y"])
    copied.copy_from("w.caffemodel")
    positional = shardline.Net("deploy.prototxt", "w.caffemodel", shardline.TEST, seed=5)
    named = shardline.Net("deploy.prototxt", shardline.TEST, weights=[Path("w.caffemodel")], seed=5)
    for other in copied, positional, named:
        assert is_close(other.forward(x=X)["y"], net.blobs["y"].data)


def test_invalid_arguments_raise_exceptions(net: shardline.Net) -> None:
    with pytest.raises(ValueError, match=r"shape \(2, 3, 4, 5\), not \(3, 4, 5\)"):
        net.forward(x=X[0])
    with pytest.raises(ValueError, match="data"):
        net.forward(data=X)
    with pytest.raises(FileNotFoundError, match="absent"):
        net.copy_from("absent.caffemodel")
    Path("bad.prototxt").write_text(DEPLOY.replace("ReLU", "Relu"))
    with pytest.raises(shardline.Error, match="bad.prototxt.*Relu"):
        shardline.Net("bad.prototxt")
    shardline.set_device(99)
    with pytest.raises(shardline.Error, match="GPU|NVIDIA"):
        shardline.Net("deploy.prototxt")


def test_precision_bf16_rounds_the_products() -> None:
    fp32, bf16 = (
        shardline.Net("deploy.prototxt", device="portable", precision=name).forward(x=X)["y"].copy()
        for name in ("fp32", "bf16")
    )
    assert 1e-5 < np.abs(bf16 - fp32).max() < 0.05
    with pytest.raises(shardline.Error, match="no precision 'fp8'"):
        shardline.Net("deploy.prototxt", precision="fp8")


def test_precision_reaches_the_solvers_device(capfd: pytest.CaptureFixture[str]) -> None:
    settings = 'base_lr: 0.1 lr_policy: "fixed" max_iter: 1 snapshot_prefix: "s"'
    loss = 'layer { type: "Reduction" bottom: "y" top: "loss" loss_weight: 1 }'
    Path("solver.prototxt").write_text(f"{settings} net_param {{ {DEPLOY} {loss} }}")
    shardline.Solver("solver.prototxt", device="portable", precision="bf16", threads=1)
    assert "Using the portable backend with 1 thread in bf16" in capfd.readouterr().err


def test_forward_restores_the_denormal_mode(net: shardline.Net) -> None:
    net.forward(x=X)
    assert (np.float32(1e-30) * np.float32(1e-10)).tobytes() != bytes(4)


def test_steps_give_the_same_weights_as_the_command(project: Project) -> None:
    project.run_solver("--threads", 1, "--seed", 3, "--out", "command")
    solver = shardline.Solver("solver.prototxt", threads=1, seed=3, out="python")
    solver.step(19)
    solver.step()
    assert solver.iter == 20
    assert Path(solver.snapshot()).read_bytes() == project.read_file("command/tiny_iter_20.caffemodel")


def test_a_solver_trains_tests_and_resumes(project: Project) -> None:
    project.write_file("net.prototxt", NET.replace("crop_size: 7", ""))
    path = project.write_solver(base_lr=0.005, display=0, test_iter=3, test_interval=500, snapshot=50)
    solver = shardline.get_solver(path, max_iter=150)
    weights, reports = solver.net.params["scores"][0].data, []
    solver.solve(progress=lambda result, total: reports.append((result, total)))
    (test_net,), (scores,) = solver.test_nets, solver.scores
    assert scores["accuracy"] > 0.8 and reports[-1] == (150, 150)
    assert np.array_equal(test_net.params["scores"][0].data, weights)
    accuracy = test_net.forward()["accuracy"]
    assert accuracy == np.mean(test_net.blobs["scores"].data.argmax(1) == test_net.blobs["label"].data)
    final = weights.copy()
    solver.restore("tiny_iter_100.solverstate")
    assert solver.iter == 100 and not is_close(weights, final)
    solver.solve("tiny_iter_50.solverstate")
    assert is_close(weights, final)


def test_a_solvers_net_outlives_it(project: Project) -> None:
    net = shardline.Solver(project.write_solver()).net
    gc.collect()
    loss = net.forward()["loss"]
    scores, labels = net.blobs["scores"].data, net.blobs["label"].data.astype(int)
    log_probabilities = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    assert loss == pytest.approx(-log_probabilities[np.arange(8), labels].mean(), rel=1e-4)


def test_failed_step_raises_and_the_solver_stays_usable(project: Project) -> None:
    solver = shardline.Solver(project.write_solver())
    with pytest.raises(ValueError, match="-1 steps"):
        solver.step(-1)
    with pytest.raises(ValueError, match="callback"):
        solver.step(10**9, progress=lambda result, total: solver.snapshot())
    start = solver.iter
    solver.step(2)
    assert solver.iter == start + 2
    solver.net.params["scores"][0].data = np.nan
    with pytest.raises(shardline.DivergedError):
        solver.step()


def test_log_can_be_redirected_to_logging(
    project: Project, caplog: pytest.LogCaptureFixture, capfd: pytest.CaptureFixture[str]
) -> None:
    caplog.set_level(logging.INFO)
    shardline.set_logger(logging.getLogger("shardline"))
    solver = shardline.Solver(project.write_solver())
    solver.step(2)
    shardline.set_logger(None)
    solver.step(1)
    assert list(parse_logged_values(caplog.text, "loss")) == [0, 1]
    if sys.platform != "win32":  # There the library has a C runtime of its own, which capfd misses.
        assert list(parse_logged_values(capfd.readouterr().err, "loss")) == [2]


@needs_posix
def test_ctrl_c_stops_training_with_a_snapshot(project: Project) -> None:
    script = f"""
import shardline, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
solver = shardline.Solver({project.write_solver(display=0)!r})
try:
    solver.step(10**9, progress=lambda done, total: done and print("working", flush=True))
except KeyboardInterrupt:
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    print(solver.iter)
"""
    process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, bufsize=0)
    assert process.stdout and process.stdout.readline() == b"working\n"
    process.send_signal(signal.SIGINT)
    iteration = wait_for_exit(process).stdout.split()[-1]
    assert project.list_files("*.solverstate") == [f"tiny_iter_{iteration}.solverstate"]
