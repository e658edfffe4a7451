"""A failing rank ends the whole job and is named in the error, and no snapshot is lost."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from programs import BUILD, wait_for_exit
from ranks import LAUNCH, QUICK_LAUNCH, SINGLE_RANK, Job, compute_max_weight_difference, parametrize_jobs
from synthetic import generate_stripes
from test_comm import needs_mpi
from training_fixtures import LINEAR_NET, Project

WRITE_PID_WRAPPER = ("sh", "-c", 'echo $$ > "$OMPI_COMM_WORLD_RANK.pid"; exec "$@"', "sh")
# Far above the timeouts that these tests give, and far below the default one.
EXIT_TIMEOUT_SECONDS = 60


@pytest.fixture
def linear_project(project: Project) -> Project:
    project.write_file("net.prototxt", LINEAR_NET)
    project.write_solver(max_iter=10**9, display=100, snapshot=100, base_lr=0.01)
    return project


@dataclass(frozen=True)
class RunningJob:
    launcher: "subprocess.Popen[bytes]"
    pidfds: list[int]  # One per rank. Unlike a PID, a pidfd is never reused for another process.

    def send_signal(self, rank: int, number: int) -> None:
        signal.pidfd_send_signal(self.pidfds[rank], number)

    def wait_for_failure(self) -> str:
        """Checks that the job ends, and leaves no process."""
        log = self.launcher.communicate(timeout=EXIT_TIMEOUT_SECONDS)[1].decode()
        assert self.launcher.returncode != 0, log
        assert all(select.select([pidfd], [], [], EXIT_TIMEOUT_SECONDS)[0] for pidfd in self.pidfds), log
        return log


def wait_for_steps(process: "subprocess.Popen[bytes]") -> None:
    assert process.stderr
    assert any(b"Iteration 300," in line for line in process.stderr)


@contextlib.contextmanager
def start_job(
    project: Project, ranks: int, *args: object, launch: tuple[object, ...] = QUICK_LAUNCH
) -> Iterator[RunningJob]:
    train = replace(project.train, launcher=(*launch, "-n", ranks, *WRITE_PID_WRAPPER))
    with train.start("--solver", "solver.prototxt", "--out", "run", *args) as launcher:
        job = RunningJob(launcher, [])
        try:
            wait_for_steps(launcher)
            job.pidfds.extend(os.pidfd_open(int(project.read_file(f"{rank}.pid"))) for rank in range(ranks))
            yield job
        finally:
            for pidfd in job.pidfds:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                os.close(pidfd)
            launcher.terminate()


def assert_last_snapshot_resumes(project: Project, directory: object = "run") -> int:
    """Returns its iteration."""
    last = max(int(re.findall(r"\d+", name)[0]) for name in project.list_files(f"{directory}/*.solverstate"))
    state = f"{directory}/tiny_iter_{last}.solverstate"
    assert (
        SINGLE_RANK.run_solver(project, "--snapshot", state, "--max-iter", last + 2).json()["iterations"]
        == last + 2
    )
    return last


@needs_mpi
@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_rank_ends_the_job(linear_project: Project, rank: int) -> None:
    with start_job(linear_project, 3) as job:
        job.send_signal(rank, signal.SIGKILL)
        assert re.search(rf"\brank {rank}\b", job.wait_for_failure())
    assert assert_last_snapshot_resumes(linear_project) >= 200


@needs_mpi
@pytest.mark.parametrize("rank", [0, 2])
def test_a_stopped_rank_ends_the_job(linear_project: Project, rank: int) -> None:
    with start_job(linear_project, 3, "--rank-timeout", 1) as job:
        job.send_signal(rank, signal.SIGSTOP)
        errors = re.findall(r"train: error: (.*)", job.wait_for_failure())
    assert errors and all(re.search(rf"\brank {rank}\b kept the others waiting", error) for error in errors)
    assert assert_last_snapshot_resumes(linear_project) >= 200


@parametrize_jobs([3], [3])
def test_corrupt_data_on_one_rank_ends_the_job(linear_project: Project, job: Job) -> None:
    shard = linear_project.directory / "store/train/shard-00000/data.mdb"
    original, pixels = shard.read_bytes(), generate_stripes(100).images[76]
    shard.write_bytes(original.replace(pixels, pixels[::-1]))
    linear_project.write_solver(snapshot=5)
    log = job.run_solver(linear_project, "--no-shuffle", batch=9, status=1).stderr
    [error] = re.findall(r"train: error: (.*)", log)
    assert re.search(r"\brank 1\b.*record 76\b", error)
    shard.write_bytes(original)
    assert assert_last_snapshot_resumes(linear_project, job) == 8


@needs_mpi
@pytest.mark.parametrize("difference", ["data", "net", "solver"])
def test_mismatched_ranks_are_rejected(linear_project: Project, tmp_path: Path, difference: str) -> None:
    """Rank 1 has the same command, and its own copy of the files, as on another machine."""
    linear_project.write_solver()
    shutil.copytree(tmp_path, tmp_path / "copy", ignore=shutil.ignore_patterns("copy"))
    if difference == "data":
        other = generate_stripes(100)
        other.images[50] = other.images[50][::-1]
        other.write_idx(tmp_path / "copy/idx")
        linear_project.dbtool("import", "copy/idx", "copy/store", "--overwrite")
    elif difference == "net":
        linear_project.write_file("copy/net.prototxt", LINEAR_NET.replace("scale: 0.004", "scale: 0.005"))
    else:
        linear_project.write_solver(base_lr=0.04)
    command = ["--solver", "solver.prototxt"]
    first = (*QUICK_LAUNCH, "-n", 1, BUILD / "bin/train", *command)
    train = replace(linear_project.train, launcher=(*first, ":", "-n", 1, "-wdir", tmp_path / "copy"))
    [error] = re.findall(r"train: error: (.*)", train(*command, status=1).stderr)
    assert re.search(r"\brank 1\b", error) and difference in error
    assert not linear_project.list_files("**/*.caffemodel")


def assert_resume_matches_full_run(project: Project, log: str) -> None:
    state, iteration = re.findall(r"(\S+_iter_(\d+).solverstate)", log)[-1]
    project.write_solver(max_iter=int(iteration) + 5, display=None, base_lr=0.01)
    resumed = Job(3).run_solver(project, "--snapshot", state, "--out", "resumed", batch=24)
    assert compute_max_weight_difference(project, resumed, Job(3).run_solver(project, batch=24)) < 1e-5


def test_ctrl_c_stops_threads_with_a_snapshot(linear_project: Project) -> None:
    linear_project.write_solver(max_iter=10**9, display=100, base_lr=0.01)
    process = linear_project.train.start("--solver", "solver.prototxt", "--ranks", 3)
    wait_for_steps(process)
    process.send_signal(signal.SIGINT)
    assert_resume_matches_full_run(linear_project, wait_for_exit(process, status=1).stderr)


@needs_mpi
def test_ctrl_c_at_mpirun_writes_a_snapshot(linear_project: Project) -> None:
    linear_project.write_solver(max_iter=10**9, display=100, base_lr=0.01)
    with start_job(linear_project, 3, launch=LAUNCH) as job:
        job.launcher.send_signal(signal.SIGINT)
        job.wait_for_failure()
    assert_resume_matches_full_run(linear_project, linear_project.read_file("run/train.log").decode())


@needs_mpi
def test_sigterm_to_one_rank_stops_all_with_a_snapshot(linear_project: Project) -> None:
    linear_project.write_solver(max_iter=10**9, display=100, base_lr=0.01)
    with start_job(linear_project, 3) as job:
        job.send_signal(1, signal.SIGTERM)
        log = job.wait_for_failure()
    assert_resume_matches_full_run(linear_project, log)
