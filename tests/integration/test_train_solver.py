"""Training follows the solver file, and rejects invalid settings before the first step."""

import math
from collections.abc import Callable
from typing import Any

import pytest
from programs import Program
from synthetic import generate_stripes
from training_fixtures import DATA_LAYERS, FEATURES, LINEAR_NET, NET, Project, parse_logged_values

UNCROPPED_NET = NET.replace(" crop_size: 7", "")


def test_net_learns_and_logs_in_caffe_format(project: Project) -> None:
    project.write_file("net.prototxt", UNCROPPED_NET)
    result = project.run_solver("--out", "run", max_iter=200, display=100, test_iter=4, test_interval=100)
    for expected_text in (
        "Iteration 0, Testing net (#0)",
        "    Test net output #0: accuracy = ",
        "    Train net output #0: loss = ",
        "Iteration 100, lr = 0.05",
        "Optimization Done.",
    ):
        assert expected_text in result.stderr
    losses = parse_logged_values(result.stderr, "loss")
    assert list(losses) == [0, 100, 200]
    assert losses[200] < losses[0]
    scores = project.score_weights("run/tiny_iter_200.caffemodel")
    assert scores["accuracy"] > 0.7
    assert f"loss = {scores['loss']:g} (* 1 = " in result.stdout
    assert project.read_file("run/train.log").decode().splitlines() == result.stderr.splitlines()[1:]


@pytest.mark.parametrize(
    ("policy", "fields", "factor"),
    [
        ("fixed", {}, lambda i: 1),
        ("step", {"gamma": 0.5, "stepsize": 6}, lambda i: 0.5 ** (i // 6)),
        ("exp", {"gamma": 0.9}, lambda i: 0.9**i),
        ("inv", {"gamma": 0.1, "power": 0.75}, lambda i: (1 + 0.1 * i) ** -0.75),
        (
            "multistep",
            {"gamma": 0.5, "stepvalue": [3, 3, 9]},
            lambda i: 0.5 ** sum(i >= n for n in (3, 4, 9)),
        ),
        ("poly", {"power": 2}, lambda i: (1 - i / 20) ** 2),
        ("cosine", {}, lambda i: (1 + math.cos(math.pi * i / 20)) / 2),
        ("exp", {"gamma": 0.9, "warmup_iter": 4}, lambda i: min(1, (i + 1) / 4) * 0.9**i),
        ("sigmoid", {"gamma": -0.5, "stepsize": 10}, lambda i: 1 / (1 + math.exp(0.5 * (i - 10)))),
    ],
)
def test_learning_rate_follows_the_policy(
    project: Project, policy: str, fields: dict[str, Any], factor: Callable[[int], float]
) -> None:
    rates = parse_logged_values(project.run_solver(lr_policy=f'"{policy}"', **fields).stderr, "lr")
    assert rates == pytest.approx({i: 0.05 * factor(i) for i in range(20)}, rel=1e-5)


def test_plateau_lowers_the_rate_when_the_smoothed_loss_stalls(project: Project) -> None:
    windows = [2, 3]
    log = project.run_solver(
        lr_policy='"plateau"', gamma=0.5, plateau_winsize=windows, average_loss=2, max_iter=60
    ).stderr
    losses, min_loss, last_event, step = parse_logged_values(log, "loss"), math.inf, 0, 0
    for iteration, rate in parse_logged_values(log, "lr").items():
        if losses[iteration] < min_loss:
            min_loss, last_event = losses[iteration], iteration
        if step < len(windows) and iteration - last_event >= windows[step]:
            step, last_event = step + 1, iteration
        assert rate == pytest.approx(0.05 * 0.5**step)
    assert step == 2


def test_average_loss_shows_the_mean_of_the_latest_losses(project: Project) -> None:
    raw = list(parse_logged_values(project.run_solver().stderr, "loss").values())
    smoothed = list(parse_logged_values(project.run_solver(average_loss=3).stderr, "loss").values())
    windows = [raw[max(0, i - 2) : i + 1] for i in range(21)]
    assert smoothed == pytest.approx([sum(window) / len(window) for window in windows], rel=1e-4)


def test_iter_size_trains_like_a_larger_batch(project: Project) -> None:
    project.write_file("net.prototxt", LINEAR_NET)
    large_batch = parse_logged_values(
        project.run_solver("--batch-size", 12, weight_decay=0.01).stderr, "loss"
    )
    accumulated = parse_logged_values(
        project.run_solver("--batch-size", 4, weight_decay=0.01, iter_size=3).stderr, "loss"
    )
    assert [accumulated[i] for i in range(20)] == pytest.approx([large_batch[i] for i in range(20)], rel=1e-4)


def test_only_the_seed_determines_the_weights(project: Project) -> None:
    def train_weights(*args: object, **fields: Any) -> bytes:
        project.run_solver(*args, **fields)
        return project.read_file("tiny_iter_20.caffemodel")

    assert (
        train_weights()
        == train_weights(test_iter=1, test_interval=3, display=0)
        != train_weights("--seed", 7)
    )
    assert (
        train_weights("--seed", 7, random_seed=8)
        == train_weights(random_seed=7)
        != train_weights("--no-shuffle", "--seed", 7)
    )


def test_all_net_source_fields_give_the_same_scores(project: Project) -> None:
    def train_and_score(*args: object, **fields: Any) -> Any:
        return project.run_solver("--json", *args, **{"net": None} | fields).json()["tests"]

    name, inline = '"net.prototxt"', f"{{ {NET} }}"
    [expected] = train_and_score(net=name, test_iter=4)
    assert train_and_score(train_net=name, test_net=name, test_iter=4) == [expected]
    assert train_and_score(train_net_param=inline, test_net_param=inline, test_iter=4) == [expected]
    assert train_and_score(net_param=inline, test_net=name, test_iter=[4, 100]) == [expected, expected]
    assert train_and_score("--model", "net.prototxt", "--test-data", "store/test", net='"absent"') == [
        expected
    ]
    assert train_and_score(
        "--test-model", "net.prototxt", train_net=name, test_net='"absent"', test_iter=4
    ) == [expected]


def test_test_states_select_layers(project: Project) -> None:
    extra = """layer { name: "top2" type: "Accuracy" bottom: "scores" bottom: "label" top: "top2"
                       accuracy_param { top_k: 2 } include { stage: "more" } }"""
    project.write_file("net.prototxt", NET + extra)
    result = project.run_solver("--json", test_iter=[4, 4], test_state=["{}", '{ stage: "more" }'])
    plain, staged = result.json()["tests"]
    assert (list(plain), list(staged)) == (["accuracy", "loss"], ["accuracy", "loss", "top2"])
    assert project.score_weights(result.json()["weights"], "--stage", "other,more") == staged


def test_weights_come_from_the_option_or_the_solver(project: Project) -> None:
    expected = project.run_solver("--json", test_iter=4).json()["tests"]
    trained, untrained = "tiny_iter_20.caffemodel", {"max_iter": 0, "test_iter": 4}
    assert project.run_solver("--json", **untrained).json()["tests"] != expected
    assert project.run_solver("--json", "--weights", trained, **untrained).json()["tests"] == expected
    both = f'"tiny_iter_0.caffemodel,{trained}"'
    assert project.run_solver("--json", weights=both, **untrained).json()["tests"] == expected


@pytest.mark.parametrize(
    ("fields", "expected_text"),
    [
        ({"type": '"Adamm"'}, "solver.prototxt:8:1: unknown solver type"),
        ({"solver_type": "ADAM", "momentum2": 1}, "from 0 to below 1"),
        ({"ap_version": '"12point"'}, "unknown ap_version"),
        ({"lr_policy": '"mutlistep"'}, "did you mean 'multistep'?"),
        ({"lr_policy": None}, "lr_policy is missing"),
        ({"lr_policy": '"step"', "gamma": 0.1}, "needs stepsize"),
        ({"lr_policy": '"step"', "gamma": 0.1, "stepsize": 0}, "stepsize must be at least 1"),
        ({"base_lr": None}, "base_lr is missing"),
        ({"base_lr": "nan"}, "base_lr must be a finite number"),
        ({"iter_size": 0}, "iter_size must be at least 1"),
        ({"regularization_type": '"L3"'}, '"L1" or "L2"'),
        ({"snapshot_diff": "true"}, "remove snapshot_diff"),
        ({"train_net": '"net.prototxt"'}, "exactly one of"),
        ({"net": '"absent.prototxt"'}, "absent.prototxt"),
        ({"test_net": '"net.prototxt"'}, "one test_iter"),
        ({"test_iter": 0}, "test_iter must be at least 1"),
        ({"test_iter": 1, "test_state": ["{}", "{}"]}, "one for each"),
        ({"snapshot_prefix": '"net.prototxt/tiny"'}, "snapshots cannot be written"),
    ],
)
def test_invalid_solver_is_rejected(project: Project, fields: dict[str, Any], expected_text: str) -> None:
    assert expected_text in project.expect_solver_error(**fields)
    assert project.list_files("*.caffemodel") == []


def test_ignored_fields_are_logged(project: Project) -> None:
    fields = {"solver_mode": "GPU", "device_id": 1, "snapshot_format": "HDF5", "gamma": 0.1, "momentum2": 0.5}
    log = project.run_solver("--backend", "cpu", **fields).stderr
    assert "device_id has no effect on the CPU" in log
    for expected_text in (
        "running on the CPU",
        "snapshot_format is HDF5",
        "gamma has no effect",
        "momentum2 has no",
    ):
        assert log.count(expected_text) == 1


def test_incompatible_data_is_rejected_before_training(project: Project) -> None:
    project.write_file("net.prototxt", UNCROPPED_NET)
    project.dbtool(
        "import", generate_stripes(20, classes=9).write_idx(project.directory / "a"), "more-classes"
    )
    project.dbtool("import", generate_stripes(20, side=9).write_idx(project.directory / "b"), "larger")
    for option, source, expected_text in [
        ("--train-data", "more-classes", "'loss'"),
        ("--test-data", "more-classes", "label"),
        ("--test-data", "larger", "'scores'"),
    ]:
        log = project.train("--solver", project.write_solver(), option, source, status=1).stderr
        assert expected_text in log.partition("train: error: ")[2].splitlines()[0]
        assert "Iteration" not in log


def test_net_without_loss_or_data_is_rejected(project: Project) -> None:
    project.write_file("net.prototxt", DATA_LAYERS + FEATURES)
    assert "no loss" in project.expect_solver_error()
    project.write_file("net.prototxt", 'input: "data" input_shape { dim: [1, 1, 8, 8] }' + FEATURES)
    assert "nothing feeds the input 'data'" in project.expect_solver_error()


def test_an_explicit_gpu_never_falls_back(project: Project) -> None:
    assert project.expect_solver_error("--gpu", 999)
    assert not project.list_files("*.caffemodel")
    assert project.train.expect_error("device_query", "--gpu", 999)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--gpu 0,0", "names GPU 0 twice"),
        ("--gpu 0,", "takes a number"),
        ("--gpu 0 --ranks 2", "--ranks is for the CPU"),
        ("--rank-timeout 0", "a positive number of seconds"),
        ("--gpu first", "takes a number"),
        ("--gpu 0 --backend ref", "cannot go with --gpu"),
        ("--precision tf32", "--precision tf32 needs a GPU"),
    ],
)
def test_invalid_device_options_are_usage_errors(project: Project, options: str, expected_text: str) -> None:
    assert expected_text in project.train.expect_error(
        "--solver", project.write_solver(), *options.split(), status=2
    )


@pytest.mark.parametrize("options", ["--ranks 2", "--gpu 0,1"])
def test_other_commands_reject_multiple_ranks(train: Program, options: str) -> None:
    assert "several ranks" in train.expect_error(
        "summary", "--model", "net.prototxt", *options.split(), status=2
    )


@pytest.mark.parametrize("command", ["train", "test", "time", "extract", "summary", "device_query"])
def test_each_command_has_help_with_examples(train: Program, command: str) -> None:
    assert "Examples:\n  train " in train(command, "--help").stdout
    assert "did you mean '--json'?" in train.expect_error(command, "--jsn", status=2)
