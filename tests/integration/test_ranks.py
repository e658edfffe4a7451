"""N ranks compute what one rank computes with N times the batch."""

import re
from pathlib import Path
from typing import Any

import pytest
import test_sequences
from detection_fixtures import ADAM, CLASS_NAMES, DETECTIONS, DETECTOR, EVALUATION, import_scenes
from programs import SANITIZED, Program, Result
from ranks import SINGLE_RANK, Job, compute_max_weight_difference, parametrize_jobs
from synthetic import generate_stripes
from test_gpu import create_simulator_environment
from training_fixtures import CLASSIFIER, DATA_LAYERS, Project, parse_logged_values

TOLERANCE = 1e-5
SOLVER_FIELDS: dict[str, Any] = {"max_iter": 40, "base_lr": 0.005, "weight_decay": 0.0005}
SHARDS = {"one shard": "1GB", "several shards": "32KB"}

# The nets are tiny, because each ReLU and pooling window is a chance for rounding to make runs diverge.
LENET_FEATURES = """
layer { name: "conv1" type: "Convolution" bottom: "data" top: "conv1"
        convolution_param { num_output: 4 kernel_size: 2 weight_filler { type: "xavier" } } }
layer { name: "pool1" type: "Pooling" bottom: "conv1" top: "pool1"
        pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "conv2" type: "Convolution" bottom: "pool1" top: "conv2"
        convolution_param { num_output: 6 kernel_size: 2 weight_filler { type: "xavier" } } }
layer { name: "pool2" type: "Pooling" bottom: "conv2" top: "pool2"
        pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "hidden" type: "InnerProduct" bottom: "pool2" top: "conv"
        inner_product_param { num_output: 12 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
"""
DROPOUT = 'layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }'
LENET = DATA_LAYERS + LENET_FEATURES + CLASSIFIER
IGNORE_LABEL_NET = LENET.replace('top: "loss"', 'top: "loss" loss_param { ignore_label: 1 }').replace(
    'top: "accuracy"', 'top: "accuracy" accuracy_param { ignore_label: 1 }'
)
SSD = re.sub(r'layer \{ name: "norm".*?\} \}\n', "", DETECTOR, flags=re.DOTALL).replace(
    "pad: 1 }", 'pad: 1 weight_filler { type: "xavier" } }'
) + (DETECTIONS + EVALUATION)


def set_up_lenet(project: Project, shard_size: str = "1GB") -> list[str]:
    """Returns the shards. The numbers of records are primes."""
    generate_stripes(307).write_idx(project.directory / "idx", "train")
    generate_stripes(31, seed=1).write_idx(project.directory / "idx", "t10k")
    project.dbtool("import", "idx", "store", "--shard-size", shard_size)
    project.write_file("net.prototxt", LENET)
    return project.list_files("store/train/*.idx")


def set_up_ssd(project: Project, shard_size: str = "1GB") -> list[str]:
    """Half of the images have no box, so ranks often have unequal numbers of matches, or none."""
    import_scenes(project, "scenes", CLASS_NAMES[:2], every=2, count=29)
    project.dbtool("reshard", "scenes", "boxes", "--shard-size", shard_size.replace("32KB", "100KB"))
    project.write_file("net.prototxt", SSD)
    return project.list_files("boxes/*.idx")


@pytest.fixture
def empty_project(train: Program, dbtool: Program) -> Project:
    return Project(train, dbtool)


@pytest.fixture
def lenet(empty_project: Project) -> Project:
    set_up_lenet(empty_project)
    empty_project.write_solver(**SOLVER_FIELDS)
    return empty_project


def parse_test_scores(result: Result) -> list[float]:
    return list(map(float, re.findall(r"Test net output #\d+: \w+ = (\S+)", result.stderr)))


def assert_same_run(project: Project, actual: Result, expected: Result) -> None:
    assert compute_max_weight_difference(project, actual, expected) < TOLERANCE
    assert parse_logged_values(actual.stderr, "loss") == pytest.approx(
        parse_logged_values(expected.stderr, "loss"), rel=1e-4
    )
    assert parse_test_scores(actual) == pytest.approx(parse_test_scores(expected), rel=1e-4)


def assert_matches_one_rank(project: Project, job: Job, *args: object, **settings: Any) -> None:
    actual, expected = (each_job.run_solver(project, *args, **settings) for each_job in (job, SINGLE_RANK))
    assert (actual.json()["ranks"], expected.json()["ranks"]) == (job.ranks, 1)
    assert_same_run(project, actual, expected)


@parametrize_jobs([2, 3, 4], [2, 4, 3])
@pytest.mark.parametrize("set_up_net", [set_up_lenet, set_up_ssd], ids=["lenet", "ssd"])
def test_ranks_match_one_rank_with_any_number_of_shards(
    empty_project: Project, set_up_net: Any, job: Job
) -> None:
    shards = set_up_net(empty_project, SHARDS["several shards" if (job.ranks + job.mpi) % 2 else "one shard"])
    assert (len(shards) > 1) == bool((job.ranks + job.mpi) % 2)
    empty_project.write_solver(**SOLVER_FIELDS, test_iter=6, test_interval=20)
    assert_matches_one_rank(empty_project, job)
    untrained = SINGLE_RANK.run_solver(empty_project, "--max-iter", 0)
    assert (
        compute_max_weight_difference(empty_project, untrained, SINGLE_RANK.run_solver(empty_project))
        > 1000 * TOLERANCE
    )


@pytest.mark.parametrize(
    ("net", "fields"),
    [
        pytest.param(DATA_LAYERS + LENET_FEATURES + DROPOUT + CLASSIFIER, {}, id="dropout"),
        pytest.param(IGNORE_LABEL_NET, {}, id="ignore_label"),
        pytest.param(IGNORE_LABEL_NET, {"iter_size": 3, "average_loss": 4}, id="iter_size"),
        pytest.param(LENET, {"clip_gradients": 0.2}, id="clipping"),
        pytest.param(
            LENET.replace('top: "loss"', 'top: "loss" loss_param { normalization: NONE }'),
            {"base_lr": 0.002},
            id="summed loss",
        ),
        pytest.param(
            LENET, {"lr_policy": '"plateau"', "gamma": 0.8, "plateau_winsize": [3] * 9}, id="plateau"
        ),
    ],
)
def test_batch_reductions_include_all_ranks(lenet: Project, net: str, fields: dict[str, Any]) -> None:
    lenet.write_file("net.prototxt", net)
    lenet.write_solver(**SOLVER_FIELDS | fields, test_iter=4)
    assert_matches_one_rank(lenet, Job(4))


@parametrize_jobs([2, 3], [])
def test_ranks_partition_sequence_streams(train: Program, dbtool: Program, job: Job) -> None:
    project = test_sequences.create_project(train, dbtool, 101)
    project.write_solver(**SOLVER_FIELDS, test_iter=1000)
    assert_matches_one_rank(project, job)


@parametrize_jobs([2, 4], [3])
def test_distributed_test_counts_each_record_once(lenet: Project, job: Job) -> None:
    lenet.write_file("net.prototxt", IGNORE_LABEL_NET)
    command = [
        "test",
        "--model",
        "net.prototxt",
        "--weights",
        SINGLE_RANK.run_solver(lenet).json()["weights"],
        "--json",
    ]
    # With the larger batch, some ranks get no record.
    for options in (["--batch-size", 3], ["--batch-size", 20], ["--batch-size", 3, "--iterations", 5]):
        expected = lenet.train(*command, *options).json()
        assert job.run(lenet.train, *command, *options).json() == pytest.approx(expected, rel=1e-6)


@parametrize_jobs([2, 3], [4])
def test_distributed_test_gives_the_same_map(empty_project: Project, job: Job) -> None:
    set_up_ssd(empty_project)
    empty_project.write_solver(**ADAM | {"max_iter": 4})
    command = [
        "test",
        "--model",
        "net.prototxt",
        "--weights",
        SINGLE_RANK.run_solver(empty_project).json()["weights"],
        "--json",
    ]
    expected = empty_project.train(*command).json()
    assert 0.1 < expected["mAP"] < 0.99
    assert job.run(empty_project.train, *command).json() == expected


@parametrize_jobs([3], [3])
def test_a_run_resumes_on_another_number_of_ranks(lenet: Project, job: Job) -> None:
    lenet.write_solver(**SOLVER_FIELDS, snapshot=10)
    expected = SINGLE_RANK.run_solver(lenet)
    Job(2).run_solver(lenet, "--max-iter", 10)
    job.run_solver(lenet, "--max-iter", 30, "--snapshot", f"{Job(2)}/tiny_iter_10.solverstate")
    actual = SINGLE_RANK.run_solver(lenet, "--snapshot", f"{job}/tiny_iter_30.solverstate", "--out", "last")
    assert compute_max_weight_difference(lenet, actual, expected) < TOLERANCE


def test_resume_with_another_global_batch_keeps_the_data_position(lenet: Project) -> None:
    for job in (SINGLE_RANK, Job(4)):
        job.run_solver(lenet, "--max-iter", 10)
    actual = Job(2).run_solver(lenet, "--snapshot", f"{Job(4)}/tiny_iter_10.solverstate", batch=6)
    expected = SINGLE_RANK.run_solver(lenet, "--snapshot", f"{SINGLE_RANK}/tiny_iter_10.solverstate", batch=6)
    assert_same_run(lenet, actual, expected)


@parametrize_jobs([3], [3])
def test_one_rank_logs_and_snapshots(lenet: Project, job: Job) -> None:
    lenet.write_solver(**SOLVER_FIELDS, snapshot=25, test_iter=4, test_interval=10)
    actual, expected = job.run_solver(lenet), SINGLE_RANK.run_solver(lenet)
    assert lenet.list_files(f"{job}/*") == lenet.list_files(f"{SINGLE_RANK}/*")
    for log in actual.stderr, lenet.read_file(f"{job}/train.log").decode():
        for fragment in "Iteration", "Test net output", ".caffemodel":
            assert log.count(fragment) == expected.stderr.count(fragment) > 0


@parametrize_jobs([3], [3])
def test_low_bandwidth_modes_send_less_and_stay_close(lenet: Project, job: Job) -> None:
    exact = job.run_solver(lenet)
    for options, fraction in (["--exchange", "bf16"], 1 / 2), (["--local-steps", 4], 1 / 4):
        actual = job.run_solver(lenet, *options, "--out", options[1])
        assert actual.json()["bytes_sent"] == pytest.approx(fraction * exact.json()["bytes_sent"], rel=0.1)
        assert 0 < compute_max_weight_difference(lenet, actual, exact) < 0.05


@parametrize_jobs([2], [2])
def test_timing_counts_every_ranks_images(lenet: Project, job: Job) -> None:
    report = job.run(lenet.train, "time", "--model", "net.prototxt", "--iterations", 3, "--json").json()
    assert report["ranks"] == job.ranks
    assert report["images_per_second"] == pytest.approx(job.ranks * 8 * 1000 / report["step_ms"], rel=0.01)


@parametrize_jobs([4], [4])
def test_200_test_rounds_do_not_deadlock(empty_project: Project, job: Job) -> None:
    """The detector's six test batches do not divide among the ranks."""
    set_up_ssd(empty_project)
    rounds = 20 if SANITIZED else 200
    empty_project.write_solver(
        base_lr=0.005, max_iter=rounds, test_iter=6, test_interval=1, test_initialization="false"
    )
    assert job.run_solver(empty_project, batch=4).stderr.count("Testing net") == rounds


@pytest.mark.parametrize("nccl", [True, False], ids=["nccl", "host"])
def test_two_gpus_match_one_over_200_rounds_of_testing(lenet: Project, nccl: bool) -> None:
    rounds = 20 if SANITIZED else 200
    lenet.write_solver(
        base_lr=0.002, max_iter=rounds, test_iter=4, test_interval=1, test_initialization="false"
    )
    env = create_simulator_environment(lenet) | ({} if nccl else {"SHARDLINE_NO_NCCL": "1"})
    actual = SINGLE_RANK.run_solver(lenet, "--gpu", "all", "--out", "both", batch=6, env=env)
    assert ("with NCCL" in actual.stderr) == nccl
    assert (actual.json()["ranks"], actual.stderr.count("Testing net")) == (2, rounds)
    assert_same_run(lenet, actual, SINGLE_RANK.run_solver(lenet, "--gpu", 0, env=env))


@pytest.mark.skipif(SANITIZED, reason="real nets take minutes under the sanitizers")
def test_caffes_lenet_matches_on_mnist(empty_project: Project, real_data: Path) -> None:
    empty_project.dbtool("import", real_data / "mnist", "mnist", "--split", "t10k")
    net = real_data / "nets/bvlc/examples/mnist/lenet_train_test.prototxt"
    empty_project.write_solver(**SOLVER_FIELDS | {"base_lr": 0.01})
    assert_matches_one_rank(empty_project, Job(3), "--model", net, "--train-data", "mnist")
