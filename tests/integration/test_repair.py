"""verify detects corruption, and repair recovers every intact record."""

import random
import shutil
from pathlib import Path

import pytest
from databases import create_encoded_datum, create_gray_png, create_raw_datum, read_store, write_database
from programs import Program

RNG = random.Random(4)
RECORDS = [(b"%08d_a/%d.png" % (i, i), create_raw_datum(RNG.randbytes(100), i % 3)) for i in range(1500)]


def flip_bit(path: Path, offset: int) -> None:
    content = bytearray(path.read_bytes())
    content[offset] ^= 4
    path.write_bytes(content)


def truncate_file(path: Path, fraction: float) -> None:
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])


def read_files(directory: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(params=["lmdb", "leveldb"])
def store(request: pytest.FixtureRequest, dbtool: Program, tmp_path: Path) -> Path:
    write_database(tmp_path / "bare", RECORDS)
    dbtool("reshard", "bare", "store", "--backend", request.param, "--shard-size", "120kB")
    return tmp_path / "store"


def find_data_file(store: Path, shard: int) -> Path:
    return max((store / f"shard-{shard:05}").iterdir(), key=lambda path: path.stat().st_size)


def test_corrupt_value_loses_only_its_record(dbtool: Program, store: Path, tmp_path: Path) -> None:
    path = find_data_file(store, 0)
    flip_bit(path, path.read_bytes().rindex(RECORDS[42][1]) + 20)
    before = read_files(store)
    assert "shard-00000: record 42 " in dbtool.expect_error("verify", store)
    report = dbtool("repair", store, "out", "--json").json()
    assert (report["lost"], report["unchecked"], report["lost_is_exact"]) == (1, 0, True)
    assert (report["damage"][0]["record"], report["damage"][0]["source"]) == (42, "a/42.png")
    assert read_store(tmp_path / "out") == RECORDS[:42] + RECORDS[43:]
    assert "outside" in dbtool.expect_error("repair", store, store / "new/out", status=2)
    assert read_files(store) == before


def test_corrupt_key_is_reported_and_restored(dbtool: Program, store: Path, tmp_path: Path) -> None:
    path = find_data_file(store, 0)
    flip_bit(path, path.read_bytes().rindex(RECORDS[42][0]) + 12)
    assert ("record 42 " if path.suffix == ".mdb" else "shard-00000") in dbtool.expect_error("verify", store)
    dbtool("repair", store, "out")
    assert read_store(tmp_path / "out") == RECORDS


def test_repair_works_without_indexes_or_manifest(dbtool: Program, store: Path, tmp_path: Path) -> None:
    flip_bit(store / "shard-00000.idx", (store / "shard-00000.idx").stat().st_size // 3)
    (store / "shard-00001.idx").unlink()
    report = dbtool("repair", store, "out", "--json").json()
    assert (report["lost"], report["unchecked"], report["lost_is_exact"]) == (0, 0, True)
    assert read_store(tmp_path / "out") == RECORDS

    truncate_file(store / "manifest.json", 0.5)
    assert not dbtool("verify", store, "--json", status=1).json()["ok"]
    report = dbtool("repair", store, "again", "--json").json()
    assert not report["lost_is_exact"]
    assert bool(report["unchecked"]) == (find_data_file(store, 1).suffix == ".mdb")
    assert read_store(tmp_path / "again") == RECORDS


def test_truncated_shard_keeps_its_leading_records(dbtool: Program, store: Path, tmp_path: Path) -> None:
    truncate_file(find_data_file(store, 0), 0.6)
    (store / "shard-00000.idx").unlink()
    last = sorted(store.glob("shard-?????"))[-1]
    shutil.rmtree(last)
    report = dbtool("repair", store, "out", "--json").json()
    recovered = read_store(tmp_path / "out")
    assert recovered[:200] == RECORDS[:200]
    assert set(recovered) < set(RECORDS)
    assert (report["lost"], report["lost_is_exact"]) == (len(RECORDS) - len(recovered), True)


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_bare_database_is_salvaged_past_corruption(dbtool: Program, tmp_path: Path, backend: str) -> None:
    bare = write_database(tmp_path / "bare", RECORDS, backend)
    path = max(bare.iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[:4096] = content[40960:45056] = bytes(4096)
    path.write_bytes(content)
    (bare / "CURRENT").unlink(missing_ok=True)
    dbtool.expect_error("verify", bare)
    report = dbtool("repair", bare, "out", "--json").json()
    recovered = read_store(tmp_path / "out")
    assert set(recovered) <= set(RECORDS)
    assert len(recovered) > len(RECORDS) - 150
    assert report["unchecked"] == (len(recovered) if backend == "lmdb" else 0)


def test_truncated_log_is_detected(dbtool: Program, tmp_path: Path) -> None:
    bare = write_database(tmp_path / "bare", RECORDS[:300], "leveldb")
    dbtool("verify", bare)
    truncate_file(next(bare.glob("*.log")), 0.999)
    assert ".log: is corrupt or truncated" in dbtool.expect_error("verify", bare)
    assert not dbtool("repair", bare, "out", "--json").json()["lost_is_exact"]
    assert read_store(tmp_path / "out") == RECORDS[:299]


@pytest.mark.parametrize("backend", ["lmdb", "leveldb"])
def test_no_command_crashes_on_a_corrupt_database(dbtool: Program, tmp_path: Path, backend: str) -> None:
    """The runner fails a test for any signal."""
    files = read_files(write_database(tmp_path / "bare", RECORDS[:700], backend))
    rng = random.Random(9)
    statuses = set()
    for file_index, path in enumerate(
        sorted(path for path in files if files[path] and path.stem not in ("LOG", "lock"))
    ):
        content = bytearray(files[path])
        for offset in rng.choices(range(len(content)), k=len(content) // 300 + 1):
            content[offset] = rng.randrange(256)
        path.write_bytes(content)
        for line in "verify bare", "info bare", f"repair bare r{file_index}", f"split bare s{file_index}":
            statuses.add(dbtool(*line.split(), status=None).status)
        path.write_bytes(files[path])
    assert statuses == {0, 1}


def test_deep_verify_decodes_each_store_of_a_directory(dbtool: Program, tmp_path: Path) -> None:
    images = [create_gray_png(1), create_gray_png(2)[:50], create_gray_png(3)]
    write_database(
        tmp_path / "bare", [(b"%d" % i, create_encoded_datum(image, 0)) for i, image in enumerate(images)]
    )
    dbtool("reshard", "bare", "both/a")
    shutil.copytree(tmp_path / "bare", tmp_path / "both/b")
    assert dbtool("verify", "both", "--json").json()["records"] == 6
    errors = dbtool("verify", "both", "--deep", "--json", status=1).json()["problems"]
    assert [error.split(": ")[:2] for error in errors] == [
        ["both/a", "record 1"],
        ["both/b", "record 1"],
    ]
    assert "Lost: key 1: " in dbtool("repair", "bare", "out").stdout
