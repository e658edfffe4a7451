"""LevelDB shards are real LevelDBs, and reading any LevelDB leaves it untouched."""

import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from programs import Program
from synthetic import generate_stripes


def read_files_with_mtimes(directory: Path) -> dict[Path, tuple[bytes, int]]:
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()
    }


def create_datum(label: int, pixels: bytes) -> bytes:
    return bytes([8, 1, 16, 8, 24, 8, 34, len(pixels)]) + pixels + bytes([40, label])


def test_leveldb_reads_our_shards_and_they_still_verify(
    dbtool: Program, tiny_idx: Path, tmp_path: Path
) -> None:
    plyvel = pytest.importorskip("plyvel")
    samples = generate_stripes(900)
    samples.write_idx(tiny_idx)
    dbtool("import", tiny_idx, "out", "--split", "train", "--backend", "leveldb", "--shard-size", "40kB")
    shards = sorted(tmp_path.glob("out/shard-?????"))
    assert len(shards) > 1
    records = []
    for shard in shards:
        assert sum(path.stat().st_size for path in shard.iterdir()) <= 40000
        with closing(plyvel.DB(str(shard), paranoid_checks=True)) as database:
            records += [(key, database.get(key)) for key, _ in database]
    assert records == [(b"%08d" % i, create_datum(samples.labels[i], samples.images[i])) for i in range(900)]
    assert dbtool("verify", "out", "--json").json()["ok"]

    with closing(plyvel.DB(str(shards[0]))) as database:
        database.put(b"stray", b"record")
    assert "added or removed records" in dbtool.expect_error("verify", "out")


def test_locked_leveldb_is_read_completely_and_not_modified(dbtool: Program, tmp_path: Path) -> None:
    """It has compressed tables on several levels, a log, deleted keys, and a writer that holds its lock."""
    plyvel = pytest.importorskip("plyvel")
    order = random.Random(1).sample(range(6000), 6000)
    with closing(
        plyvel.DB(str(tmp_path / "db"), create_if_missing=True, write_buffer_size=64 << 10)
    ) as database:
        for number in order:
            database.put(b"%05d" % number, create_datum(number % 7, bytes(64)))
        database.compact_range()
        for number in order[:100]:
            database.delete(b"%05d" % number)
        before = read_files_with_mtimes(tmp_path / "db")
        listed = dbtool("ls", "db", "--json").json()
        assert dbtool("info", "db", "--json").json()["records"] == 5900
        assert read_files_with_mtimes(tmp_path / "db") == before
    assert [(r["key"], r["label"]) for r in listed] == [(f"{n:05}", n % 7) for n in sorted(order[100:])]


def test_corruption_is_detected_without_a_crash(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    dbtool("import", tiny_idx, "out", "--split", "train", "--backend", "leveldb")
    rng = random.Random(2)
    for path in sorted(tmp_path.glob("out/shard-00000/*")):
        original = path.read_bytes()
        offsets = [
            *rng.sample(range(len(original)), 4),
            *range(max(len(original) - 48, 0), len(original), 16),
        ]
        flipped = [
            original[:offset] + bytes([original[offset] ^ 128]) + original[offset + 1 :] for offset in offsets
        ]
        for corrupt in [*flipped, original[:-1], b""]:
            path.write_bytes(corrupt)
            assert "shard-00000" in dbtool.expect_error("verify", "out")
            dbtool("ls", "out/shard-00000", status=None)
        path.write_bytes(original)


def test_a_leveldb_from_a_windows_port_of_caffe_scores_as_mnist(
    train: Program, real_data: Path, tmp_path: Path
) -> None:
    shutil.unpack_archive(real_data / "databases/mnist-test-leveldb.tar.gz", tmp_path)
    before = read_files_with_mtimes(tmp_path)
    scores = train(
        "test",
        "--json",
        "--model",
        real_data / "nets/bvlc/examples/mnist/lenet_train_test.prototxt",
        "--weights",
        real_data / "weights/lenet_iter_10000.caffemodel",
        "--test-data",
        next(tmp_path.rglob("CURRENT")).parent,
    ).json()
    assert scores["accuracy"] == pytest.approx(0.9905, abs=1e-6)
    assert read_files_with_mtimes(tmp_path) == before
