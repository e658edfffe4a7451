"""Training with --gpu, on the simulated driver of tests/unit/train/backend/cuda/simulator.

Any API misuse or leak ends the program with a status that fails the test.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest
from detection_fixtures import ADAM, CLASS_NAMES, DETECTIONS, DETECTOR, EVALUATION, import_scenes
from programs import BUILD, SANITIZED, SUFFIX, Result
from training_fixtures import CLASSIFIER, DATA_LAYERS, FEATURES, Project, parse_logged_values

SIMULATOR = BUILD / "tests/simulator"
WEIGHTS = "tiny_iter_20.caffemodel"
LENET = (
    DATA_LAYERS
    + """
layer { name: "first" type: "Convolution" bottom: "data" top: "first"
        convolution_param { num_output: 5 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }
layer { name: "first/relu" type: "ReLU" bottom: "first" top: "first" }
layer { name: "pool" type: "Pooling" bottom: "first" top: "pool" pooling_param { kernel_size: 2 stride: 2 } }
"""
    # Before a BatchNorm, a bias's gradient is only rounding, which Adam would magnify.
    + FEATURES.replace('"data"', '"pool"').replace("kernel_size", "bias_term: false kernel_size")
    + CLASSIFIER
)


def create_simulator_environment(
    project: Project, directory: Path = SIMULATOR, cache: str = "cache", **settings: int
) -> Any:
    """The environment for a run. simulator.h lists the settings."""
    return (
        os.environ
        | {"LD_LIBRARY_PATH": str(directory), "WINEPATH": f"Z:{directory}"}
        | ({"PATH": f"{directory};{os.environ['PATH']}"} if os.name == "nt" else {})
        | dict.fromkeys(("XDG_CACHE_HOME", "LOCALAPPDATA"), str(project.directory / cache))
        | {f"SIMULATOR_{name.upper()}": str(value) for name, value in settings.items()}
    )


def run_on_gpu(
    project: Project, *args: object, gpu: int = 1, status: int | None = 0, **settings: Any
) -> Result:
    """Trains with the current solver.prototxt."""
    env = create_simulator_environment(project, **settings)
    return project.train("--solver", "solver.prototxt", "--gpu", gpu, *args, status=status, env=env)


def expect_gpu_error(project: Project, *args: object, **settings: Any) -> str:
    return run_on_gpu(project, *args, status=1, **settings).stderr.rpartition("train: error: ")[2]


def parse_losses(result: Result) -> list[float]:
    values = list(parse_logged_values(result.stderr, "loss").values())
    assert values
    return values


def parse_call_counts(result: Result) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"calls to (\w+): (\d+)", result.stderr)}


@pytest.fixture
def lenet(project: Project) -> Project:
    project.write_file("net.prototxt", LENET)
    project.write_solver()
    return project


@pytest.mark.parametrize(
    ("gpu", "fields"),
    [
        (0, {}),
        (1, {"type": '"Adam"', "base_lr": 0.005, "iter_size": 2, "clip_gradients": 1, "weight_decay": 0.01}),
    ],
)
def test_classifier_matches_the_cpu(lenet: Project, gpu: int, fields: dict[str, Any]) -> None:
    expected = lenet.run_solver("--json", test_iter=4, test_interval=5, **fields)
    actual = run_on_gpu(lenet, "--json", "--precision", "fp32", gpu=gpu)
    assert f"GPU {gpu} (Simulated" in actual.stderr
    assert parse_losses(actual) == pytest.approx(parse_losses(expected), rel=1e-3)
    scores = [re.findall(r"Test net output #\d: \w+ = (\S+)", result.stderr) for result in (actual, expected)]
    assert len(scores[0]) >= 8
    assert list(map(float, scores[0])) == pytest.approx(list(map(float, scores[1])), rel=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 0.01), ("bf16", 0.05)])
def test_reduced_precisions_are_close_to_fp32(lenet: Project, precision: str, tolerance: float) -> None:
    expected = parse_losses(lenet.run_solver(max_iter=8))
    actual = parse_losses(run_on_gpu(lenet, "--precision", precision))
    assert actual == pytest.approx(expected, abs=tolerance)
    assert actual != pytest.approx(expected, abs=2e-5)


def test_detector_matches_the_cpu(project: Project) -> None:
    project.write_file("net.prototxt", DETECTOR + DETECTIONS + EVALUATION)
    import_scenes(project, "boxes", CLASS_NAMES[:2])
    expected = project.run_solver(test_iter=5, **(ADAM | {"max_iter": 60, "display": 1}))
    actual = run_on_gpu(project, "--json", "--precision", "fp32")
    # Rounding soon changes which negatives are mined, as it does between two CPU backends.
    assert parse_losses(actual)[:3] == pytest.approx(parse_losses(expected)[:3], rel=1e-4)
    assert parse_losses(actual)[:20] == pytest.approx(parse_losses(expected)[:20], rel=0.05)
    [tested] = actual.json()["tests"]
    assert tested["mAP"] > 0.5
    assert tested["mAP"] == pytest.approx(project.score_weights("tiny_iter_60.caffemodel")["mAP"], abs=1e-3)


def test_snapshots_are_portable_between_cpu_and_gpu(lenet: Project) -> None:
    expected = parse_losses(lenet.run_solver("--out", "cpu", snapshot=7))
    on_gpu = run_on_gpu(lenet, "--out", "gpu", "--snapshot", "cpu/tiny_iter_7.solverstate")
    assert parse_losses(on_gpu) == pytest.approx(expected[7:], rel=1e-3)
    on_cpu = lenet.run_solver("--out", "back", "--snapshot", "gpu/tiny_iter_14.solverstate")
    assert parse_losses(on_cpu) == pytest.approx(expected[14:], rel=1e-3)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_deterministic_runs_resume_exactly(lenet: Project, precision: str) -> None:
    lenet.write_solver(snapshot=7)
    options = ("--deterministic", "--precision", precision)
    run_on_gpu(lenet, *options, "--out", "whole", seed=1)
    run_on_gpu(
        lenet, *options, "--out", "rest", "--snapshot", "whole/tiny_iter_7.solverstate", seed=2, cache="other"
    )
    assert lenet.read_file(f"rest/{WEIGHTS}") == lenet.read_file(f"whole/{WEIGHTS}")


def test_nondeterministic_runs_autotune_and_cache_algorithms(lenet: Project) -> None:
    first, second = (
        parse_call_counts(run_on_gpu(lenet, "--out", seed, seed=seed, count=1)) for seed in (1, 2)
    )
    assert lenet.read_file(f"1/{WEIGHTS}") != lenet.read_file(f"2/{WEIGHTS}")
    if SUFFIX and os.name != "nt":
        pytest.skip("Wine keeps its own cache directory")
    cached_calls = ["nvrtcCompileProgram", "cudnnFindConvolutionForwardAlgorithm"]
    assert ([first[name] for name in cached_calls], [second[name] for name in cached_calls]) == (
        [1, 2],
        [0, 0],
    )
    for path in lenet.directory.glob("cache/shardline/cuda/*"):
        path.write_bytes(b"?" + path.read_bytes()[1:])
    repaired = parse_call_counts(run_on_gpu(lenet, count=1))
    assert [repaired[name] for name in cached_calls] == [1, 2]


def test_a_step_replays_graphs_and_allocates_nothing(lenet: Project) -> None:
    lenet.write_solver(display=None)
    short, long = (
        parse_call_counts(run_on_gpu(lenet, "--deterministic", "--max-iter", n, count=1)) for n in (10, 110)
    )
    per_step = {name: (long[name] - short[name]) / 100 for name in long if not name.startswith("nvrtc")}
    assert 1 <= per_step.pop("cuGraphLaunch") <= 3
    assert per_step.pop("cuLaunchKernel") == 1  # It converts the batch's bytes to floats.
    other_calls = {name for name, count in per_step.items() if count}
    assert all(
        re.match("cuCtxSetCurrent|cuEvent(Record|Sync)|cuStream(Wait|Sync)|cuMemcpy", n) for n in other_calls
    )


@pytest.mark.parametrize("kind", ["fail_call", "fail_from"])
def test_failed_cuda_call_gives_an_error_or_the_same_weights(lenet: Project, kind: str) -> None:
    """SHARDLINE_FAILURE_STRIDE=1 tries every call."""
    lenet.write_solver(max_iter=4, test_iter=4, test_interval=2)

    def train_once(status: int | None, **settings: int) -> Result:
        (lenet.directory / "tiny_iter_4.caffemodel").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory(dir=lenet.directory) as cache:
            return run_on_gpu(lenet, "--deterministic", status=status, cache=cache, **settings)

    total = sum(parse_call_counts(train_once(0, count=1)).values())
    expected = lenet.read_file("tiny_iter_4.caffemodel")
    stride = int(os.environ.get("SHARDLINE_FAILURE_STRIDE", total // (10 if SUFFIX or SANITIZED else 40)))
    error_count = 0
    for nth in range(1 if kind == "fail_call" else 1 + stride // 2, total, stride):
        result = train_once(None, **{kind: nth})
        error_count += result.status
        if result.status:
            assert result.status == 1
            assert re.search(r"train: error: .*(simulated failure|cuDNN has no)", result.stderr), nth
        if not result.status or lenet.list_files("*4.caffemodel"):
            assert lenet.read_file("tiny_iter_4.caffemodel") == expected, nth
    assert error_count > total / stride / 3


def test_missing_or_unsupported_gpu_is_rejected(lenet: Project) -> None:
    assert "there is no GPU 2; choose from 0 to 1" in expect_gpu_error(lenet, gpu=2)
    assert "no CUDA-capable device" in expect_gpu_error(lenet, devices=0)
    assert "--precision fp32" in expect_gpu_error(lenet, "--precision", "bf16", architecture=75)
    assert "use the CPU" in expect_gpu_error(lenet, architecture=61)
    assert not lenet.list_files("*.caffemodel")


@pytest.mark.parametrize("architecture", [75, 130])
def test_the_oldest_gpu_and_one_newer_than_nvrtc_train(lenet: Project, architecture: int) -> None:
    expected = parse_losses(lenet.run_solver(max_iter=3))
    assert parse_losses(run_on_gpu(lenet, architecture=architecture)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("*cuda.*", "driver"), ("*nvrtc*", "NVRTC"), ("*cublas*", "cuBLAS"), ("*cudnn*", "cuDNN")],
)
def test_missing_library_is_reported(lenet: Project, pattern: str, name: str) -> None:
    """Empty files hide any real library."""
    directory = Path(shutil.copytree(SIMULATOR, lenet.directory / "libraries"))
    for path in list(directory.glob(pattern)):
        path.write_bytes(b"")
        (directory / path.name.replace("13", "12")).write_bytes(b"")
    assert re.search(f"{name} is missing .*; install ", expect_gpu_error(lenet, directory=directory))


def test_out_of_memory_error_suggests_a_batch_size_that_fits(lenet: Project) -> None:
    lenet.write_file("net.prototxt", LENET.replace("num_output: 5", "num_output: 64"))
    lenet.write_solver(max_iter=0)
    memory = 256 << 20
    message = expect_gpu_error(lenet, "--batch-size", 16384, memory=memory)
    [(batch, passes)] = re.findall(r"--batch-size (\d+) with iter_size: (\d+)", message)
    assert int(batch) * int(passes) == 16384
    lenet.write_solver(max_iter=0, iter_size=passes)
    run_on_gpu(lenet, "--batch-size", batch, memory=memory)
    assert "close other programs" in expect_gpu_error(lenet, memory=1 << 20)


def test_device_query_lists_both_devices(project: Project) -> None:
    values = project.train("device_query", "--json", env=create_simulator_environment(project)).json()
    assert [(gpu["name"], gpu["bus_id"], gpu["compute_capability"]) for gpu in values["gpus"]] == [
        ("Simulated GPU A", "0000:01:00.0", "8.6"),
        ("Simulated GPU B", "0000:02:00.0", "9.0"),
    ]
    assert [library["version"] for library in values["libraries"]] == ["13.99", "13.99", "13.99", "9.99.0"]
