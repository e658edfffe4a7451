"""The communicator under MPI, and its fatal errors, through tests/unit/train/comm/job_program.c."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import BUILD, ROOT, RUNNER, SUFFIX, Result, wait_for_exit

PLUGIN = BUILD / "lib/shardline/shardline-mpi.so"
MPIRUN = ROOT / "tools/mpirun-local"
# Open MPI leaks, and pauses between the signals that end a job.
MPI_SETTINGS = {"ASAN_OPTIONS": "detect_leaks=0", "OMPI_MCA_odls_base_sigkill_timeout": "0"}
LONG_TIMEOUT = 120
HAS_MPI = PLUGIN.exists() and bool(shutil.which("mpirun"))

needs_mpi = pytest.mark.skipif(not HAS_MPI, reason="needs Open MPI")


def install_job_program(prefix: Path) -> Path:
    (prefix / "bin").mkdir()
    if PLUGIN.exists():
        shutil.copytree(PLUGIN.parent, prefix / "lib/shardline")
    return Path(shutil.copy(BUILD / f"tests/unit/train/comm/job_program{SUFFIX}", prefix / "bin"))


@pytest.fixture
def program(tmp_path: Path) -> Path:
    return install_job_program(tmp_path)


def start_process(*command: object, **variables: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | (MPI_SETTINGS if command[0] == MPIRUN else {}) | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def parse_errors(result: Result) -> list[str]:
    return re.findall(r"train: error: (.*)", result.stderr)


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_mpi_processes_match_threads(program: Path, ranks: int) -> None:
    log = wait_for_exit(start_process(MPIRUN, "-n", ranks, program, "run", LONG_TIMEOUT)).stderr
    assert re.findall(r"rank \d of.*", log) == [f"rank 0 of {ranks}, {ranks} here, by MPI"]


@needs_mpi
def test_failure_is_logged_once(program: Path) -> None:
    shutil.move(program.parent / "../lib/shardline" / PLUGIN.name, program.parent)  # It is found here too.
    result = wait_for_exit(start_process(MPIRUN, "-n", 3, program, "run", LONG_TIMEOUT, "fail", 2), status=1)
    assert parse_errors(result) == ["rank 2: the disk is full"]


STALLS = [("stall", 0), ("linger", 2)]


@pytest.fixture(scope="module")
def stalled_jobs(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Result]:
    """Jobs that time out. They run in parallel."""
    program = install_job_program(tmp_path_factory.mktemp("stalled"))
    jobs = {
        f"thread {stall_mode}": start_process(*RUNNER, program, "run", 1, stall_mode, rank)
        for stall_mode, rank in STALLS
    }
    if HAS_MPI:
        jobs |= {
            f"process {stall_mode}": start_process(MPIRUN, "-n", 3, program, "run", 1, stall_mode, rank)
            for stall_mode, rank in STALLS
        }
        jobs["absent"] = start_process(
            MPIRUN, "-n", 1, program, "run", 0.1, ":", "-n", 1, "sleep", LONG_TIMEOUT
        )
    return {name: wait_for_exit(job, status=1) for name, job in jobs.items()}


@pytest.mark.parametrize(("stall_mode", "rank"), STALLS)
@pytest.mark.parametrize("kind", ["thread", pytest.param("process", marks=needs_mpi)])
def test_timeout_names_the_stalled_rank(
    stalled_jobs: dict[str, Result], kind: str, stall_mode: str, rank: int
) -> None:
    [error] = parse_errors(stalled_jobs[f"{kind} {stall_mode}"])
    assert error.startswith(f"rank {rank} kept the others waiting for more than 1 s")


@needs_mpi
def test_missing_process_times_out_the_job(stalled_jobs: dict[str, Result]) -> None:
    [error] = parse_errors(stalled_jobs["absent"])
    assert error.startswith("rank 0 waited more than 0.1 s for the others to start")


@pytest.mark.parametrize(
    "variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"]
)
def test_launch_without_the_plugin_is_rejected(program: Path, variable: str) -> None:
    if SUFFIX and not RUNNER:
        pytest.skip("MS-MPI may be installed")
    shutil.rmtree(program.parent / "../lib", ignore_errors=True)
    [error] = parse_errors(
        wait_for_exit(start_process(*RUNNER, program, "run", LONG_TIMEOUT, **{variable: "2"}), status=1)
    )
    assert "shardline-mpi.so" in error and "libopenmpi-dev" in error and "MS-MPI" in error


@needs_mpi
def test_ranks_outside_one_mpi_world_are_rejected(program: Path) -> None:
    """As when srun starts tasks without telling MPI of each other."""
    env_without_world_size = ("env", "-u", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS=4")
    [error] = parse_errors(
        wait_for_exit(
            start_process(MPIRUN, "-n", 1, *env_without_world_size, program, "run", LONG_TIMEOUT), status=1
        )
    )
    assert "MPI does not join them" in error


def test_slurm_batch_variables_do_not_enable_mpi(program: Path) -> None:
    job = start_process(*RUNNER, program, "run", LONG_TIMEOUT, SLURM_NTASKS="4", SLURM_PROCID="0")
    assert "rank 0 of 3, 3 here, by threads" in wait_for_exit(job).stderr
