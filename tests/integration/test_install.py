"""The output of `make install` and `make deb` works outside the checkout."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import BUILD, ROOT, RUNNER, SANITIZED, SUFFIX, TIMEOUT_SECONDS
from training_fixtures import NET, SOLVER, format_solver

pytestmark = pytest.mark.skipif(bool(RUNNER or SUFFIX or SANITIZED), reason="installs the plain Linux build")

PREFIX = "/opt/my tools"
CLIENT = """
#include <shardline.h>
#include <stdio.h>
int main(void) { return printf("%s %s", SL_VERSION, sl_version()) < 0; }
"""


def run_command(*command: object, cwd: Path = ROOT, **variables: str) -> str:
    """Runs without the parent make's variables, and with a umask that must not affect installed files."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
        umask=0o077,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def run_make(*arguments: str) -> str:
    return run_command("make", f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def install_to(stage: Path) -> Path:
    run_make("install", f"DESTDIR={stage}", f"PREFIX={PREFIX}")
    return stage / PREFIX[1:]


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install_to(tmp_path_factory.mktemp("stage"))


def get_version(installed: Path) -> str:
    return run_command(installed / "bin/dbtool", "--version").split()[-1]


def test_the_programs_import_and_train(installed: Path, tiny_idx: Path, tmp_path: Path) -> None:
    (tmp_path / "net.prototxt").write_text(NET)
    (tmp_path / "solver.prototxt").write_text(format_solver(SOLVER))
    run_command(installed / "bin/dbtool", "import", tiny_idx, "store", cwd=tmp_path)
    run_command(installed / "bin/train", "--solver", "solver.prototxt", "--out", "run", cwd=tmp_path)
    assert list(tmp_path.glob("run/*.caffemodel"))


def test_train_finds_the_installed_mpi_plugin(installed: Path) -> None:
    if not (BUILD / "lib/shardline").is_dir() or not shutil.which("mpirun"):
        pytest.skip("no MPI")
    net = installed / "share/doc/shardline/examples/fashion-mnist/net.prototxt"
    job = [ROOT / "tools/mpirun-local", "-n", 2, installed / "bin/train", "time", "--model", net]
    output = run_command(
        *job, "--shape", "1,8,8", "--batch-size", 2, "--iterations", 1, "--json", cwd=installed
    )
    assert re.search(r'"ranks": ?2', output)


def test_a_c_program_builds_with_pkg_config(installed: Path, tmp_path: Path) -> None:
    def run_pkg_config(*options: str) -> str:
        return run_command(
            "pkg-config", *options, "shardline", PKG_CONFIG_PATH=str(installed / "lib/pkgconfig")
        )

    assert shlex.split(run_pkg_config("--libs")) == [f"-L{PREFIX}/lib", "-lshardline"]
    flags = shlex.split(run_pkg_config(f"--define-variable=prefix={installed}", "--cflags", "--libs"))
    (tmp_path / "client.c").write_text(CLIENT)
    run_command("cc", "-Wall", "-Werror", "client.c", *flags, "-o", "client", cwd=tmp_path)
    output = run_command(tmp_path / "client", LD_LIBRARY_PATH=str(installed / "lib"))
    assert output.split() + run_pkg_config("--modversion").split() == [get_version(installed)] * 3


@pytest.mark.parametrize("name", ["bin/dbtool", "bin/train", "lib/libshardline.so.0"])
def test_binaries_need_only_the_distribution_runtime(installed: Path, name: str) -> None:
    """A separately installed GCC has a newer libstdc++, which the users of a .deb or a wheel lack."""
    library_directory = Path("/usr/lib", f"{platform.machine()}-linux-gnu")
    if not (library_directory / "libstdc++.so.6").exists():
        pytest.skip("no multiarch library directory")
    assert not re.search("RPATH|RUNPATH", run_command("readelf", "--dynamic", installed / name))
    resolved = run_command("ldd", "-r", installed / name, LD_LIBRARY_PATH=str(library_directory))
    assert f"libstdc++.so.6 => {library_directory}/" in resolved
    assert not re.search("not found|undefined symbol", resolved)


def test_old_compiler_is_rejected(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="requires GCC 16 or later"):
        run_command("make", f"BUILD={tmp_path}", "CC=cc -U__GNUC__ -D__GNUC__=15")
    assert not list(tmp_path.iterdir())


def test_the_changelog_starts_with_this_version(installed: Path) -> None:
    changelog = (installed / "share/doc/shardline/CHANGELOG.md").read_text()
    assert re.findall(r"^## (.*)", changelog, re.MULTILINE)[0] == get_version(installed)


def test_docs_and_examples_are_installed(installed: Path) -> None:
    for file in [ROOT / "README.md", *ROOT.glob("docs/*"), *ROOT.glob("examples/*/*.*")]:
        assert (installed / "share/doc/shardline" / file.relative_to(ROOT)).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("program", ["dbtool", "train"])
def test_man_pages_render_cleanly_and_contain_all_help(installed: Path, program: str) -> None:
    overview = run_command(installed / "bin" / program, "--help")
    commands = re.findall(r"^  (\w+)", overview.split("Commands:")[1].split("Examples:")[0], re.MULTILINE)
    assert len(commands) > 5
    for arguments in [[program], *([program, command] for command in commands)]:
        page = installed / "share/man/man1" / f"{'-'.join(arguments)}.1"
        assert run_command("groff", "-man", "-Tutf8", "-ww", "-z", page) == ""
        rendered = "".join(run_command("groff", "-man", "-Tascii", "-P-cbou", page).split())
        for line in run_command(installed / "bin" / program, *arguments[1:], "--help").splitlines():
            if line.startswith("  "):
                assert "".join(line.split()) in rendered.replace("(1)", "")


@pytest.mark.parametrize(
    ("command_line", "expected_completions"),
    [
        ("dbtool re", "repair reshard"),
        ("dbtool --v", "--version"),
        ("dbtool import in out --s", "--shard-size --skip-bad --split"),
        ("dbtool import --backend ", "leveldb lmdb"),
        ("dbtool export --format = c", "coco"),
        ("dbtool export --format = ", "coco folder leveldb lmdb voc yolo"),
        ("dbtool import --format s", "ssd-list"),
        ("dbtool import --labels ", ""),
        ("dbtool info ", ""),
        ("dbtool nonsense --", ""),
        ("train --solv", "--solver"),
        ("train --solver s --sighup_effect s", "snapshot stop"),
        ("train test --precision ", "bf16 fp32 tf32"),
        ("train te", "test"),
    ],
)
def test_bash_completion_lists_candidates(
    installed: Path, command_line: str, expected_completions: str
) -> None:
    script = """
        source "$1" && shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        [[ $(complete -p "$1") =~ -F\\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$1" "${!#}" &&
            echo "${COMPREPLY[*]}"
    """
    arguments = command_line.split(" ")
    file = installed / "share/bash-completion/completions" / arguments[0]
    path = f"{installed}/bin:{os.environ['PATH']}"
    assert (
        run_command("bash", "-c", script, "bash", file, *arguments, PATH=path, LC_ALL="C").strip()
        == expected_completions
    )


def test_installed_files_are_world_readable(installed: Path) -> None:
    modes = {path: path.stat().st_mode & 0o777 for path in installed.rglob("*")}
    assert modes == {path: 0o755 if path.is_dir() or path.parent.name == "bin" else 0o644 for path in modes}


def test_uninstall_removes_only_what_install_added(tmp_path: Path) -> None:
    unrelated_file = install_to(tmp_path) / "share/man/man1/train-timetable.1"
    unrelated_file.write_text(".TH TRAIN-TIMETABLE 1\n")
    run_make("uninstall", f"DESTDIR={tmp_path}", f"PREFIX={PREFIX}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [unrelated_file]


def test_relative_prefix_is_rejected(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="starts with a slash"):
        run_make("install", f"DESTDIR={tmp_path}/", "PREFIX=~/.local")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="no Debian packaging tools")
def test_debian_package_has_expected_metadata_and_files(installed: Path, tmp_path: Path) -> None:
    run_make("deb", f"DIST={tmp_path}")
    (package,) = tmp_path.glob(f"shardline_{get_version(installed)}_*.deb")
    depends = run_command("dpkg-deb", "--field", package, "Depends")
    assert "liblmdb0" in depends and "libstdc++6" in depends and "mpi" not in depends
    assert "ldconfig" in run_command("dpkg-deb", "--info", package, "triggers")
    entries = [line.split() for line in run_command("dpkg-deb", "--contents", package).splitlines()]
    assert {entry[1] for entry in entries} == {"root/root"}
    assert {entry[0] for entry in entries} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}
    names = {Path(entry[5]).name for entry in entries}
    assert names >= {"dbtool", "train", "libshardline.so.0", "shardline.h", "copyright", "train-test.1.gz"}
