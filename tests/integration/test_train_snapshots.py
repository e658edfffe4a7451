"""A run can stop at any point and resume bit-exactly."""

import math
import re
import shutil
import signal
from typing import Any

import pytest
from programs import wait_for_exit
from training_fixtures import LINEAR_NET, Project, parse_logged_values


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (["--seed", 5], {"iter_size": 2, "clip_gradients": 1, "weight_decay": 0.01}),
        (["--no-shuffle"], {"lr_policy": '"multistep"', "gamma": 0.5, "stepvalue": [2, 4, 25]}),
        ([], {"lr_policy": '"plateau"', "gamma": 0.9, "plateau_winsize": [3] * 9}),
    ],
)
def test_resuming_is_exact(project: Project, options: list[object], fields: dict[str, Any]) -> None:
    fields = fields | {"max_iter": 40, "snapshot": 7, "average_loss": 5}
    uninterrupted = project.run_solver("--out", "run", *options, **fields)
    expected = [project.read_file(f"run/tiny_iter_40.{kind}") for kind in ("caffemodel", "solverstate")]
    for path in project.directory.glob("run/tiny_iter_40.*"):
        path.unlink()
    resumed = project.run_solver("--out", "run", "--snapshot", "run/tiny_iter_21.solverstate", **fields)
    assert [
        project.read_file(f"run/tiny_iter_40.{kind}") for kind in ("caffemodel", "solverstate")
    ] == expected
    assert (
        list(parse_logged_values(resumed.stderr, "loss").items())
        == list(parse_logged_values(uninterrupted.stderr, "loss").items())[21:]
    )
    assert project.list_files("run/*.log") == ["train-2.log", "train.log"]


def test_ctrl_c_writes_a_snapshot_that_resumes_exactly(project: Project) -> None:
    process = project.train.start("--solver", project.write_solver(max_iter=10**9))
    assert process.stderr
    assert any(b"Iteration 3," in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    log = wait_for_exit(process, status=1).stderr
    [(state, iteration)] = re.findall(r"resume with --snapshot (tiny_iter_(\d+).solverstate)", log)
    end = int(iteration) + 5
    project.run_solver("--snapshot", state, "--out", "resumed", max_iter=end)
    project.run_solver("--out", "whole", max_iter=end)
    assert project.read_file(f"resumed/tiny_iter_{end}.caffemodel") == project.read_file(
        f"whole/tiny_iter_{end}.caffemodel"
    )


def test_a_moved_directory_resumes_from_its_own_weights(project: Project) -> None:
    project.run_solver("--out", "run", snapshot=10)
    (project.directory / "run").rename(project.directory / "moved")
    project.run_solver("--out", "run", "--seed", 9, snapshot=10)
    project.run_solver("--out", "again", "--snapshot", "moved/tiny_iter_10.solverstate")
    assert project.read_file("again/tiny_iter_20.caffemodel") == project.read_file(
        "moved/tiny_iter_20.caffemodel"
    )


def test_incompatible_snapshot_is_rejected(project: Project) -> None:
    project.run_solver(snapshot=10)
    state = "tiny_iter_10.solverstate"
    (project.directory / "cut.solverstate").write_bytes(project.read_file(state)[:200])
    assert "cut.solverstate" in project.expect_solver_error("--snapshot", "cut.solverstate")
    assert "another net" in project.expect_solver_error(
        "--snapshot", state, "--model", project.write_file("other", LINEAR_NET)
    )
    shutil.copy(project.directory / "tiny_iter_20.caffemodel", project.directory / "tiny_iter_10.caffemodel")
    assert "has changed" in project.expect_solver_error("--snapshot", state)
    (project.directory / "tiny_iter_10.caffemodel").unlink()
    assert "needs its weights" in project.expect_solver_error("--snapshot", state)


def test_snapshot_names_and_interval_follow_the_solver(project: Project) -> None:
    project.run_solver(
        "--out", "a", snapshot=8, snapshot_prefix='"some/where/net"', snapshot_after_train="false"
    )
    kinds = ("caffemodel", "solverstate")
    assert project.list_files("a/*_iter_*") == [f"net_iter_{n}.{kind}" for n in (16, 8) for kind in kinds]
    assert project.list_files("a/*.log") == ["train.log"]
    project.run_solver("--max-iter", 3, snapshot_prefix=None)
    assert project.list_files("*_iter_*") == [f"solver_iter_3.{kind}" for kind in kinds]


def test_divergence_names_the_layer_and_records_and_keeps_the_last_snapshot(project: Project) -> None:
    project.write_file("net.prototxt", LINEAR_NET)
    diverging_fields = {"lr_policy": '"exp"', "gamma": 100, "weight_decay": 1, "max_iter": 99, "snapshot": 5}
    message = project.expect_solver_error("--no-shuffle", "--out", "run", **diverging_fields)
    [iteration] = map(int, re.findall(r"at iteration (\d+)", message))
    assert "layer 'scores'" in message
    assert " ".join(f"{(8 * iteration + i) % 100:08}" for i in range(8)) in message
    [last_snapshot] = re.findall(r"resume with --snapshot (\S+)\.solverstate", message)
    assert last_snapshot.endswith(f"tiny_iter_{(iteration - 1) // 5 * 5}")
    assert math.isfinite(project.score_weights(f"{last_snapshot}.caffemodel")["loss"])
    assert project.list_files(f"run/*_{iteration + 1}.*") == []
    assert message.splitlines()[0] in project.read_file("run/train.log").decode()
