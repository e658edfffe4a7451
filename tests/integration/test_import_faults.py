"""Fault injection: no failed write or kill during an import loses data."""

import itertools
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from import_inputs import read_files, write_voc
from programs import BUILD, RUNNER, SANITIZED, Program, Result, wait_for_exit
from synthetic import generate_stripes

pytestmark = pytest.mark.skipif(sys.platform != "linux" or bool(RUNNER), reason="needs LD_PRELOAD")
FAULT_STRIDE = 5 if SANITIZED else 1  # A sanitized program is slow to start and exit.
SMALL_SHARDS = ("--shard-size", "32KiB")


def run_with_fault(
    dbtool: Program, arguments: tuple[object, ...], call_index: int = 0, kills: bool = False
) -> Result:
    """Injects a fault into call number `call_index`, if there is one."""
    settings = {
        "LD_PRELOAD": str(BUILD / "tests/fault_shim.so"),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        "FAULT_AT": str(call_index),
    } | ({"FAULT_KILLS": "1"} if kills else {})
    process = dbtool.start(*arguments, env=os.environ | settings)
    killed = process.wait() == -signal.SIGKILL
    return wait_for_exit(process, -signal.SIGKILL if killed else None)


def read_committed_files(out: Path) -> dict[str, bytes]:
    return {name: data for name, data in read_files(out).items() if not name.startswith(".partial")}


def reset_output(out: Path, old: Path | None) -> None:
    for path in out.parent.glob("out*"):
        shutil.rmtree(path)
    if old:
        shutil.copytree(old, out)


@pytest.mark.parametrize(
    ("mode", "kills"),
    [
        ("--backend=leveldb", False),
        ("--append", False),
        ("--append", True),
        ("--overwrite", False),
        ("--overwrite", True),
    ],
)
def test_import_recovers_from_a_fault_at_every_write(
    dbtool: Program, tmp_path: Path, mode: str, kills: bool
) -> None:
    out, old = tmp_path / "out", None if "backend" in mode else tmp_path / "old"
    if old:
        dbtool("import", write_voc(tmp_path / "first", 3, name="dog", bad=(2,)), old, "--skip-bad")
        (old / "mine.txt").write_text("not dbtool's")
    source = write_voc(tmp_path / "second", 4, side=70, bad=(1,))
    arguments = ("import", source, "out", "--skip-bad", mode, "--shard-size", "48KiB" if old else "32KiB")
    reset_output(out, old)
    before = read_committed_files(out)
    assert run_with_fault(dbtool, arguments).status == 0
    after = read_committed_files(out)
    assert "shard-00001.idx" in after
    assert after.get("mine.txt") == before.get("mine.txt")

    failed_functions, resumed = set(), 0
    for call_index in itertools.count(1, FAULT_STRIDE):
        reset_output(out, old)
        result = run_with_fault(dbtool, arguments, call_index, kills)
        if "fault injected" not in result.stderr:
            break
        failed_functions.add(result.stderr.split("fault injected in ")[1].split()[0])
        current = read_committed_files(out)
        if current != after and mode == "--append":
            assert all(current[name] == data for name, data in before.items() if name.startswith("shard"))
            assert current["manifest.json"] == before["manifest.json"]
        elif current != after and old:
            assert set(before.values()) <= set(read_files(out).values())
            assert current == before or "manifest.json" not in current
        else:
            assert current in ({}, after)
        if current != after:
            assert result.status != 0
        if current != after or (out / ".partial/plan").exists():
            retry = run_with_fault(dbtool, arguments)
            resumed += "Resuming" in retry.stderr
            assert (retry.status, read_files(out)) == (0, after), f"after call {call_index}: {retry.stderr}"
    assert resumed
    if FAULT_STRIDE == 1:
        assert {"write", "fsync", "rename", "mkdir"} <= failed_functions
        assert not old or failed_functions & {"writev", "pwrite", "pwrite64"}, "liblmdb's writes were missed"


def test_repeatedly_killed_import_gives_the_same_store(dbtool: Program, tmp_path: Path) -> None:
    generate_stripes(700).write_idx(tmp_path / "idx")
    generate_stripes(500).write_idx(tmp_path / "idx", "t10k")
    rng = random.Random(4)
    for source in (write_voc(tmp_path / "voc", 30, bad=(0, 7, 8, 29)), tmp_path / "idx"):
        arguments = ("import", source, "out", "--skip-bad", "--json", *SMALL_SHARDS)
        reset_output(tmp_path / "out", None)
        report, expected = run_with_fault(dbtool, arguments).json(), read_files(tmp_path / "out")
        reset_output(tmp_path / "out", None)
        kills = 0
        while not (tmp_path / "out").exists():
            result = run_with_fault(dbtool, arguments, rng.randrange(1, 40 + kills), kills=True)
            kills += 1
        assert kills > 2
        assert read_files(tmp_path / "out") == expected
        assert result.status != 0 or result.json() == report


def test_only_the_same_import_resumes(dbtool: Program, tmp_path: Path) -> None:
    source = write_voc(tmp_path / "voc", 30)
    packed = ("import", shutil.make_archive(str(source), "tar", source), "packed", *SMALL_SHARDS)
    run_with_fault(dbtool, packed, 140, kills=True)
    assert "Resuming" in run_with_fault(dbtool, packed).stderr

    arguments = ("import", source, "out", *SMALL_SHARDS)
    run_with_fault(dbtool, arguments, 70, kills=True)
    assert "the options have changed" in dbtool.expect_error(*arguments, "--resize", "8x8")
    dbtool.expect_error("import", "mistyped", "out")
    os.utime(source / "JPEGImages/029.ppm", (1, 1))
    message = dbtool.expect_error(*arguments)
    assert "the input files have changed" in message
    assert "remove out.partial" in message
    assert "Restarting" in dbtool(*arguments, "--overwrite").stderr


def test_resume_rewrites_a_corrupt_shard(dbtool: Program, tmp_path: Path) -> None:
    arguments = ("import", write_voc(tmp_path / "voc", 30), "out", *SMALL_SHARDS)
    run_with_fault(dbtool, arguments, 70, kills=True)
    shard = tmp_path / "out.partial/store/shard-00001/data.mdb"
    shard.write_bytes(shard.read_bytes()[:-1] + b"!")
    assert "Resuming" in run_with_fault(dbtool, arguments).stderr
    assert dbtool("verify", "out", "--json").json()["ok"]


@pytest.mark.parametrize(("records", "call"), [(2, "fsync"), (101, "syncfs")])
def test_export_is_synced_before_it_is_committed(
    dbtool: Program, tmp_path: Path, records: int, call: str
) -> None:
    dbtool("import", generate_stripes(records, classes=1).write_idx(tmp_path / "idx"), "store")
    for call_index in itertools.count(records):  # Each image takes one write.
        result = run_with_fault(dbtool, ("export", "store", "out", "--format", "folder"), call_index)
        if f"fault injected in {call}" in result.stderr or "fault injected" not in result.stderr:
            break
        reset_output(tmp_path / "out", None)
    assert result.status == 1
    assert not (tmp_path / "out").exists()
    assert (".png" if call == "fsync" else "store") + ": cannot write" in result.stderr
