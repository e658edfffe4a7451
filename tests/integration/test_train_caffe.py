"""We agree with Caffe 1.0 on its own example nets and real data.

caffe_losses.json holds Caffe's losses from our seeded first weights. After a change to the fillers, run
these tests with SHARDLINE_RECORD=1, where `make bench` has installed Caffe, to record them again.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
from programs import SANITIZED, Program
from training_fixtures import SOLVER, Project, format_solver, parse_logged_values

pytestmark = pytest.mark.skipif(SANITIZED, reason="real nets take minutes under the sanitizers")

RECORDED = Path(__file__).with_name("caffe_losses.json")
CAFFE = Path(os.environ.get("SHARDLINE_PEERS", Path.home() / ".cache/shardline-peers"), "caffe/bin/caffe")

LENET: dict[str, Any] = {
    "net": '"lenet.prototxt"',
    "base_lr": 0.01,
    "momentum": 0.9,
    "weight_decay": 0.0005,
    "lr_policy": '"inv"',
    "gamma": 0.0001,
    "power": 0.75,
}
CIFAR10_QUICK: dict[str, Any] = {
    "net": '"cifar10_quick.prototxt"',
    "base_lr": 0.001,
    "momentum": 0.9,
    "weight_decay": 0.004,
    "lr_policy": '"fixed"',
}
# At the examples' own rates, rounding grows until two runs diverge: within 50 steps of LeNet, Caffe on one
# thread is 4e-3 from Caffe on two. So those rates get 10 steps, and a tenth of them gets 50.
SHORT_LENET = LENET | {"max_iter": 6}
SOLVERS = {
    "lenet": LENET | {"max_iter": 10},
    "lenet_slow": LENET | {"base_lr": 0.001},
    "lenet_clipped": LENET | {"iter_size": 2, "clip_gradients": 2, "regularization_type": '"L1"'},
    "lenet_adadelta": SHORT_LENET | {"type": '"AdaDelta"', "base_lr": 0.1, "momentum": 0.95, "delta": 1e-6},
    "lenet_adagrad": SHORT_LENET | {"type": '"AdaGrad"', "base_lr": 0.001, "momentum": None},
    "lenet_adam": SHORT_LENET | {"type": '"Adam"', "base_lr": 0.001, "momentum2": 0.99},
    "lenet_nesterov": SHORT_LENET | {"solver_type": "NESTEROV"},
    "lenet_rmsprop": SHORT_LENET
    | {"type": '"RMSProp"', "base_lr": 0.0001, "momentum": None, "rms_decay": 0.98},
    "cifar10_quick": CIFAR10_QUICK | {"max_iter": 10},
    "cifar10_quick_slow": CIFAR10_QUICK | {"base_lr": 0.0001},
}

# With shared and frozen parameters, statistics, a weighted second loss and a gradient that is stopped.
COMPLEX_NET = """
layer { name: "data" type: "Data" top: "data" top: "label" transform_param { scale: 0.004 }
        data_param { source: "store/train/shard-00000" batch_size: 8 backend: LMDB } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 3 kernel_size: 3 bias_term: false weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "norm" }
layer { name: "mix" type: "Convolution" bottom: "norm" top: "mix" param { name: "w" } param { lr_mult: 0 }
        convolution_param { num_output: 3 kernel_size: 2 weight_filler { type: "xavier" } } }
layer { name: "bend" type: "Sigmoid" bottom: "mix" top: "mix" }
layer { name: "again" type: "Convolution" bottom: "mix" top: "again" param { name: "w" }
        param { lr_mult: 2 decay_mult: 0 } convolution_param { num_output: 3 kernel_size: 2 } }
layer { name: "scores" type: "InnerProduct" bottom: "again" top: "scores"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "side" type: "InnerProduct" bottom: "data" top: "side" inner_product_param { num_output: 4 } }
layer { name: "both" type: "Eltwise" bottom: "side" bottom: "scores" top: "both" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
layer { name: "aux" type: "SoftmaxWithLoss" bottom: "both" bottom: "label" top: "aux" loss_weight: 0.3 }
layer { name: "probe" type: "InnerProduct" bottom: "data" top: "probe"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "idle" type: "SoftmaxWithLoss" bottom: "probe" bottom: "label" top: "idle"
        propagate_down: [false, false] }
"""


@pytest.fixture(scope="module")
def stores(real_data: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    dbtool = Program("dbtool", tmp_path_factory.mktemp("stores"))
    dbtool("import", real_data / "mnist", "mnist", "--shard-size", "20MB")
    dbtool("import", real_data / "cifar10/cifar-10-sample-binary.tar.gz", "cifar10")
    return dbtool.directory


@pytest.fixture
def examples(real_data: Path, stores: Path, tmp_path: Path) -> Path:
    """Caffe's examples. Copies of two nets, which read our first shards, go in the test's directory."""
    directory = real_data / "nets/bvlc/examples"
    shutil.copy(real_data / "cifar10/mean.binaryproto", tmp_path)
    for dataset, net in (("mnist", "lenet"), ("cifar10", "cifar10_quick")):
        text = (directory / dataset / f"{net}_train_test.prototxt").read_text()
        text = re.sub(r"examples/\w+/(\w+)_(train|test)_lmdb", rf"{stores}/\1/\2/shard-00000", text)
        (tmp_path / f"{net}.prototxt").write_text(text.replace("examples/cifar10/", ""))
    return directory


def run_caffe(directory: Path, *args: object) -> str:
    if not CAFFE.exists():
        pytest.skip("Caffe is not installed; `make bench` installs it")
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [CAFFE, *map(str, args)], cwd=directory, env=one_thread, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def get_caffe_losses(directory: Path, case: str, command: Sequence[object]) -> list[float]:
    recorded: dict[str, list[float]] = json.loads(RECORDED.read_text())
    if os.environ.get("SHARDLINE_RECORD"):
        recorded[case] = list(parse_logged_values(run_caffe(directory, *command), "loss").values())
        lines = (f' "{name}": {json.dumps(losses)}' for name, losses in sorted(recorded.items()))
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return recorded[case]


def write_solver(directory: Path, fields: dict[str, Any]) -> list[str]:
    defaults = {"max_iter": 50, "display": 1, "solver_mode": "CPU", "snapshot_prefix": '"net"'}
    (directory / "solver.prototxt").write_text(format_solver(defaults | fields))
    return ["train", "-solver", "solver.prototxt"]


@pytest.mark.parametrize(
    ("dataset", "net", "iteration", "accuracy", "loss"),
    [("mnist", "lenet", 10000, 0.9905, 0.0291821), ("cifar10", "cifar10_quick", 5000, 0.744, 0.753007)],
)
def test_caffe_weights_reproduce_caffe_scores(
    train: Program,
    real_data: Path,
    stores: Path,
    dataset: str,
    net: str,
    iteration: int,
    accuracy: float,
    loss: float,
) -> None:
    (train.directory / "examples/cifar10").mkdir(parents=True)
    shutil.copy(real_data / "cifar10/mean.binaryproto", train.directory / "examples/cifar10")
    model = real_data / f"nets/bvlc/examples/{dataset}/{net}_train_test.prototxt"
    weights = real_data / f"weights/{net}_iter_{iteration}.caffemodel"
    data = ["--test-data", stores / dataset / "test", "--batch-size", 96]
    scores = train("test", "--model", model, "--weights", weights, *data, "--json").json()
    assert scores == {"accuracy": pytest.approx(accuracy, abs=1e-6), "loss": pytest.approx(loss, abs=1e-4)}


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize("case", SOLVERS)
def test_initial_losses_match_caffe(train: Program, case: str) -> None:
    command = write_solver(train.directory, SOLVERS[case])
    train(*command, "--max-iter", 0)
    command += ["-weights", "net_iter_0.caffemodel"]
    expected = get_caffe_losses(train.directory, case, command)
    losses = parse_logged_values(train(*command, "--no-shuffle").stderr, "loss")
    assert list(losses.values()) == pytest.approx(expected, abs=1e-3)


def test_an_unedited_solver_resumes_from_caffes_state_of_2014(
    train: Program, real_data: Path, stores: Path, examples: Path
) -> None:
    result = train(
        *(
            "--solver",
            examples / "mnist/lenet_solver.prototxt",
            "--max-iter",
            10010,
            "--out",
            "run",
            "--json",
        ),
        *("--snapshot", real_data / "weights/lenet_iter_10000.solverstate"),
        *("--train-data", stores / "mnist/train", "--test-data", stores / "mnist/test"),
    )
    assert "accuracy = 0.9905\n" in result.stderr
    assert parse_logged_values(result.stderr, "lr") == pytest.approx({10000: 0.01 * 2**-0.75}, rel=1e-5)
    assert result.json()["weights"] == "run/lenet_iter_10010.caffemodel"
    assert result.json()["tests"][0]["accuracy"] > 0.985


@pytest.mark.usefixtures("examples")
def test_caffe_scores_our_snapshot_identically(train: Program) -> None:
    train(*write_solver(train.directory, LENET))
    command = ["test", "-model", "lenet.prototxt", "-weights", "net_iter_50.caffemodel", "-iterations", 10]
    caffe_results = re.findall(r"\] (accuracy|loss) = (\S+)", run_caffe(train.directory, *command))
    expected = {name: float(value) for name, value in caffe_results}
    assert train(*command, "--json").json() == pytest.approx(expected, abs=1e-4)


@pytest.mark.usefixtures("examples")
def test_caffe_resumes_from_our_state(train: Program) -> None:
    # Caffe resumes at the first record. So does an uninterrupted run, at the end of an epoch.
    net = train.directory / "lenet.prototxt"
    net.write_text(net.read_text().replace("mnist/train", "cifar10/test").replace("size: 64", "size: 100"))
    command = write_solver(train.directory, LENET | {"max_iter": 15, "snapshot": 10})
    actual = parse_logged_values(train(*command, "--no-shuffle").stderr, "loss")
    caffe_results = parse_logged_values(
        run_caffe(train.directory, *command, "-snapshot", "net_iter_10.solverstate"), "loss"
    )
    assert caffe_results == pytest.approx({i: actual[i] for i in range(10, 16)}, abs=1e-4)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": '"SGD"', "lr_policy": '"multistep"', "gamma": 0.5, "stepvalue": [2, 4, 8]},
        {"type": '"Nesterov"', "iter_size": 2},
        {"type": '"AdaGrad"', "momentum": None},
        {"type": '"RMSProp"', "momentum": None, "base_lr": 0.005},
        {"type": '"AdaDelta"', "base_lr": 1, "delta": 1e-4},
        {"type": '"Adam"', "base_lr": 0.01},
    ],
    ids=lambda fields: fields["type"].strip('"'),
)
def test_every_solver_matches_caffe_after_resuming_its_state(
    project: Project, fields: dict[str, Any]
) -> None:
    project.write_file("net.prototxt", COMPLEX_NET)
    command = write_solver(project.directory, SOLVER | {"weight_decay": 0.01, "max_iter": 6} | fields)
    run_caffe(project.directory, *command)
    command = write_solver(project.directory, SOLVER | {"weight_decay": 0.01, "max_iter": 16} | fields)
    command += ["-snapshot", "tiny_iter_6.solverstate"]
    caffe_results = parse_logged_values(run_caffe(project.directory, *command), "loss")
    assert list(caffe_results) == list(range(6, 17))
    assert parse_logged_values(project.train(*command, "--no-shuffle").stderr, "loss") == pytest.approx(
        caffe_results, rel=1e-4
    )


@pytest.mark.usefixtures("examples")
def test_caffes_state_of_2014_gives_caffes_next_losses(train: Program, real_data: Path) -> None:
    # The state names its weights by a path from Caffe's own directory.
    state = real_data / "weights/lenet_iter_10000.solverstate"
    [weights] = re.findall(rb"[a-z][\w/]*\.caffemodel", state.read_bytes()[:200])
    (train.directory / weights.decode()).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(state.with_suffix(".caffemodel"), train.directory / weights.decode())
    command = [*write_solver(train.directory, LENET | {"max_iter": 10020}), "-snapshot", state]
    losses = parse_logged_values(train(*command, "--no-shuffle").stderr, "loss")
    assert list(losses.values()) == pytest.approx(
        get_caffe_losses(train.directory, "lenet_resumed", command), abs=1e-5
    )
