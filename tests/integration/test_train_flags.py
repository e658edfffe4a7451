"""`train` takes the command lines, states and signals that `caffe` does."""

import re
import signal
from pathlib import Path

import pytest
from programs import RUNNER, wait_for_exit
from training_fixtures import CLASSIFIER, DATA_LAYERS, FEATURES, NET, Project, parse_logged_values

EXTRA_OUTPUTS = """
layer { name: "a" type: "Accuracy" bottom: "scores" bottom: "label" top: "staged"
        include { stage: "one" stage: "two" not_stage: "three" } }
layer { name: "b" type: "Accuracy" bottom: "scores" bottom: "label" top: "deep" include { min_level: 2 } }
"""


def parse_output_names(log: str, net: str) -> set[str]:
    return set(re.findall(rf"{net} net output #\d+: (\w+)", log))


def test_stages_and_levels_apply_only_to_the_training_net(project: Project) -> None:
    project.write_file("net.prototxt", NET + EXTRA_OUTPUTS)
    log = project.run_solver("-stage", "one", "-level", 2, train_state='{ stage: "two" }', test_iter=1).stderr
    assert (parse_output_names(log, "Train"), parse_output_names(log, "Test")) == (
        {"loss", "staged", "deep"},
        {"loss", "accuracy"},
    )
    assert parse_output_names(project.run_solver(train_state="{ level: 2 }").stderr, "Train") == {
        "loss",
        "deep",
    }
    log = project.run_solver("-level=0", "-stage=one,two,three", train_state="{ level: 2 }").stderr
    assert parse_output_names(log, "Train") == {"loss"}


def test_state_phase_is_applied_or_logged(project: Project) -> None:
    log = project.run_solver(train_state="{ phase: TEST }", test_state="{ phase: TRAIN }", test_iter=1).stderr
    assert (parse_output_names(log, "Train"), parse_output_names(log, "Test")) == (
        {"loss", "accuracy"},
        {"loss"},
    )
    project.write_file("net.prototxt", "state { phase: TEST }" + NET)
    assert parse_output_names(project.run_solver().stderr, "Train") == {"loss", "accuracy"}
    assert (
        "net.prototxt:1:9: phase has no effect" in project.train("summary", "-model", "net.prototxt").stderr
    )


def test_a_net_with_input_only_for_testing_is_timed_in_that_phase(project: Project) -> None:
    command = ["time", "-model", project.write_file("test", NET[NET.index("layer", 9) :]), "-iterations", 1]
    assert "accuracy" in project.train(*command).stdout
    assert "in phase TRAIN" in project.train.expect_error(*command, "-phase", "TRAIN")


def test_repeated_names_train_and_resume_like_distinct_ones(project: Project) -> None:
    def train_and_test(*args: object) -> tuple[object, dict[int, float]]:
        result = project.run_solver("--json", *args, test_iter=4, snapshot=10)
        return result.json()["tests"], parse_logged_values(result.stderr, "loss")

    hidden = CLASSIFIER.splitlines()[1:3]
    net = DATA_LAYERS + FEATURES + "".join(hidden).replace('"scores"', '"hidden"')
    project.write_file(
        "net.prototxt", re.sub(r'name: "\w+"', 'name: "x"', net + CLASSIFIER.replace('"conv"', '"hidden"'))
    )
    tests, losses = train_and_test()
    assert tests == [project.score_weights("tiny_iter_20.caffemodel")]
    assert train_and_test("-snapshot", "tiny_iter_10.solverstate") == (
        tests,
        {i: losses[i] for i in range(10, 21)},
    )
    assert "share" in project.train("time", "-model", "net.prototxt", "-iterations", 1).stdout


def test_lists_of_weights_load_in_order_and_overrides_are_logged(project: Project) -> None:
    project.run_solver(snapshot=10, snapshot_prefix='"a b"')
    early, late = "a b_iter_10.caffemodel", "a b_iter_20.caffemodel"
    log = project.run_solver(weights=[f'" {late} , {early}"', f'"{late}"'], max_iter=0).stderr
    assert re.findall(r"Loading weights from (?:\./)?(.*)", log) == [late, early, late]
    assert project.read_file("tiny_iter_0.caffemodel") == project.read_file(late)
    ignored_fields = {"eval_type": '"detection"', "ap_version": '"11point"', "show_per_class_result": "true"}
    log = project.run_solver(
        "-weights", f"{late},{early}", weights='"absent"', max_iter=0, **ignored_fields
    ).stderr
    assert project.read_file("tiny_iter_0.caffemodel") == project.read_file(early)
    assert all(f": {field} has no effect" in log for field in ["weights", *ignored_fields])


def test_every_flag_is_accepted_before_or_after_the_command(project: Project) -> None:
    flags = ["-solver", project.write_solver(), "-iterations", 2, "-phase=TRAIN", "-gpu", "", "-snapshot="]
    flags += ["-sigint_effect", "stop", "--sighup_effect=none", "-level", -1, "-logtostderr", "-v", 1]
    flags += ["--noalsologtostderr", "--minloglevel=0", "-model", "net.prototxt"]
    assert "--iterations has no effect with this command" in project.train(*flags, "train").stderr
    flags += ["-weights", "tiny_iter_20.caffemodel"]
    assert "accuracy = " in project.train(*flags[:4], "test", *flags[4:]).stdout
    result = project.train("time", *flags, "--log_dir=logs/time")
    assert "Forward pass" in result.stdout
    assert "Using the" in project.read_file("logs/time/train.log").decode()
    assert "Cores" in project.train(*flags, "device_query", "-gpu", "all").stdout
    assert "Examples:" in project.train("test", "-helpshort").stdout
    assert "needs a value" in project.train.expect_error("test", "-log_dir", status=2)
    assert "stop|snapshot|none" in project.train.expect_error(*flags, "-sigint_effect=halt", status=2)


def test_flagfile_expands_to_its_flags(project: Project) -> None:
    lines = [
        "\ufeff# a run",
        f"\t--solver={project.write_solver()} ",
        "",
        "-max_iter=3",
        "--log_dir=logs",
        "-out=run",
    ]
    (project.directory / "flags").write_bytes("\r\n".join(lines).encode())
    assert project.train("-flagfile", "flags", "--json").json()["iterations"] == 3
    assert all(
        b"Optimization Done." in project.read_file(f"{directory}/train.log") for directory in ("logs", "run")
    )
    for text in ("-json\nword", "-json\n--flagfile=flags"):
        assert "flags:2: write one" in project.train.expect_error(
            "-flagfile", project.write_file("flags", text), status=2
        )


@pytest.mark.parametrize(
    ("flags", "name", "effect"),
    [
        ([], "SIGHUP", "snapshot"),
        (["-sighup_effect", "none"], "SIGHUP", "none"),
        (["-sighup_effect", "stop"], "SIGHUP", "stop"),
        (["-sigint_effect", "snapshot"], "SIGINT", "snapshot"),
        (["-sigint_effect", "none"], "SIGINT", "none"),
    ],
)
def test_signal_effects_follow_the_flags(project: Project, flags: list[str], name: str, effect: str) -> None:
    if name == "SIGHUP" and RUNNER:
        pytest.skip("Windows has no SIGHUP")
    # The log is longer than a pipe holds, so the run cannot end before the signal is sent.
    process = project.train.start("--solver", project.write_solver(max_iter=1500), *flags)
    assert process.stderr
    assert any(b"Iteration 3," in line for line in process.stderr)
    process.send_signal(getattr(signal, name))
    wait_for_exit(process, status=int(effect == "stop"))
    saved = [int(Path(file).stem.rpartition("_")[2]) for file in project.list_files("*.solverstate")]
    assert (
        sorted(iteration == 1500 for iteration in saved)
        == {"stop": [False], "snapshot": [False, True], "none": [True]}[effect]
    )
