"""The shared library, and the example program that uses it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import BUILD, ROOT, RUNNER, SUFFIX, Program, Result, wait_for_exit

HEADER = ROOT / "include/shardline.h"


def run_example(directory: Path, out: str, **variables: str) -> Result:
    solver = ROOT / "examples/fashion-mnist/solver.prototxt"
    command = [*RUNNER, str(BUILD / f"examples/tour{SUFFIX}"), str(solver), out]
    pipes = subprocess.PIPE
    return wait_for_exit(
        subprocess.Popen(command, cwd=directory, env=os.environ | variables, stdout=pipes, stderr=pipes)
    )


def test_example_trains_the_same_weights_as_the_command(
    train: Program, dbtool: Program, tmp_path: Path
) -> None:
    result = run_example(tmp_path, "données")
    lines = result.stdout.splitlines()
    assert lines[1:3] == ["Record 1 is 28 x 28 and runs down", "Batches: 32 32 32 4"]
    assert float(lines[3].split(":")[1].replace(",", ".")) > 0.9
    reports = [line for line in result.stderr.splitlines() if line.startswith("Training: ")]
    assert (reports[0], reports[-1]) == ("Training: 0 of 30", "Training: 30 of 30")
    assert "log: Iteration 0, loss = " in result.stderr

    dbtool("verify", "données/store")
    data = ["--train-data", "données/store", "--test-data", "données/store"]
    solver = ROOT / "examples/fashion-mnist/solver.prototxt"
    run = train("--solver", solver, *data, "--batch-size", 10, "--max-iter", 30, "--out", "run", "--json")
    weights = tmp_path / run.json()["weights"]
    assert weights.read_bytes() == (tmp_path / "données" / weights.name).read_bytes()


@pytest.mark.skipif(bool(SUFFIX) or not shutil.which("localedef"), reason="needs glibc's localedef")
def test_host_locale_does_not_affect_output_and_is_preserved(tmp_path: Path) -> None:
    source = tmp_path / "comma.txt"
    source.write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    # localedef warns about the missing categories, but writes the locale.
    subprocess.run(["localedef", "-c", "-i", source, tmp_path / "comma"], check=False, capture_output=True)
    if not (tmp_path / "comma/LC_NUMERIC").exists():
        pytest.skip("localedef has no character maps")
    result = run_example(
        tmp_path, "out", LOCPATH=str(tmp_path), LC_NUMERIC="comma", LC_ALL="", LC_CTYPE="C", LANG="C"
    )
    assert re.search(r"Accuracy on one batch: (1,00|0,9\d)", result.stdout)
    assert re.search(r"log: Iteration 0, loss = \d\.\d", result.stderr)


def test_the_library_exports_exactly_what_the_header_declares() -> None:
    code = re.sub(r"/\*.*?\*/|^typedef [^{;]*;", "", HEADER.read_text(), flags=re.DOTALL | re.MULTILINE)
    declared = set(re.findall(r"\b(sl_\w+)\(", code))
    if SUFFIX:
        dump = subprocess.check_output(["objdump", "-p", BUILD / "bin/shardline.dll"], text=True)
        exported = re.findall(
            r"^\s+\[ *\d+\].* (\w+)$", dump.split("Name Pointer] Table")[1].split("\n\n")[0], re.MULTILINE
        )
        # libarchive marks its own functions for export, even in its static library.
        exported = [name for name in exported if not name.startswith("archive_")]
        needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)", dump)}
        assert not RUNNER or not [name for name in needed if name.startswith("lib")]
    else:
        library = BUILD / "lib/libshardline.so.0"
        exported = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    assert set(exported) == declared
    assert "sl_solver_train" in declared


@pytest.mark.skipif(bool(SUFFIX), reason="the header is the same for every system")
@pytest.mark.parametrize(
    "compiler", ["cc -std=c99 -x c", "cc -std=c2x -x c", "c++ -std=c++11 -x c++", "c++ -std=c++17 -x c++"]
)
def test_header_is_self_contained(compiler: str) -> None:
    flags = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    assert subprocess.run([*compiler.split(), *flags, HEADER], check=False).returncode == 0
