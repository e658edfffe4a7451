"""dbtool end to end: data round-trips, and malformed input is reported and leaves no output."""

import functools
import gzip
import hashlib
import random
import shutil
import signal
import struct
import sys
import time
import zlib
from pathlib import Path

import pytest
from programs import RUNNER, Program, wait_for_exit
from synthetic import Samples, generate_stripes

IMAGES = "train-images-idx3-ubyte"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")


def flip_bit(path: Path, offset: int) -> None:
    data = bytearray(path.read_bytes())
    data[offset] ^= 4
    path.write_bytes(data)


def compute_content_digest(store: Path) -> str:
    """A digest of the keys and values as liblmdb reads them."""
    lmdb = pytest.importorskip("lmdb")
    digest = hashlib.sha256()
    for shard in sorted(store.glob("shard-?????")):
        with lmdb.open(str(shard), readonly=True) as database, database.begin() as transaction:
            for key, value in transaction.cursor():
                digest.update(key + value)
    return digest.hexdigest()[:32]


def expect_import_error(dbtool: Program, source: Path, *options: str) -> str:
    message = dbtool.expect_error("import", source, "out", *options)
    assert not list(dbtool.directory.glob("out*"))
    return message


def test_records_and_mean_match_caffe(dbtool: Program, real_data: Path, tmp_path: Path) -> None:
    """The digests are of what Caffe 1.0's converters and compute_image_mean wrote."""
    dbtool("import", real_data / "mnist", "mnist", "--split", "test", "--shard-size", "3MB")
    dbtool("import", real_data / "cifar10/cifar-10-sample-binary.tar.gz", "cifar")
    dbtool("mean", "mnist", "mean")
    assert (
        hashlib.sha256((tmp_path / "mean").read_bytes()).hexdigest()[:32]
        == "a96c92134cc3be50bca335027d9c0dc4"
    )
    assert compute_content_digest(tmp_path / "mnist") == "59cd19dd306b99878c72aeca2593fc48"
    assert compute_content_digest(tmp_path / "cifar/test") == "a47a9c292662c0e410ccd791a37d8360"
    dbtool("verify", "mnist")


def test_splits_become_stores_within_the_shard_size(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    generate_stripes(900).write_idx(tiny_idx)
    dbtool("import", tiny_idx, "数据 out", "--shard-size", "32KiB")
    info = dbtool("info", "数据 out/train", "--json").json()
    assert (info["records"], info["classes"], info["boxes"]) == (900, ["0", "1", "2", "3"], 0)
    assert len(info["shards"]) > 1
    for shard in info["shards"]:
        data = (tmp_path / "数据 out/train" / shard["path"] / "data.mdb").read_bytes()
        map_size = struct.unpack_from("<Q", data, 32)[0]
        assert len(data) == shard["bytes"] == map_size <= 32768
    listed = dbtool("ls", "数据 out/train", "--json").json()
    assert [(r["key"], r["label"]) for r in listed] == [
        (f"{i:08}", n) for i, n in enumerate(generate_stripes(900).labels)
    ]
    assert dbtool("info", "数据 out/test/shard-00000", "--json").json()["records"] == 30
    assert "name one" in dbtool.expect_error("info", "数据 out")


@pytest.mark.parametrize("archive_format", ["tar", "gztar", "zip"])
def test_archives_give_the_same_store(
    dbtool: Program, tiny_idx: Path, tmp_path: Path, archive_format: str
) -> None:
    dbtool("import", tiny_idx / IMAGES, "plain")
    (tiny_idx / "TRAIN-IMAGES.IDX3-UBYTE.GZ").write_bytes(gzip.compress((tiny_idx / IMAGES).read_bytes()))
    (tiny_idx / IMAGES).unlink()
    tiny_idx.rename(tmp_path / "数据")
    archive = Path(shutil.make_archive(str(tmp_path / "set"), archive_format, tmp_path, "数据"))
    dbtool("import", archive, "packed")
    plain, packed = (
        dbtool("info", store, "--json").json()["shards"][0] for store in ("plain", "packed/train")
    )
    assert plain["digest"] == packed["digest"]
    assert dbtool("ls", "packed/train", "--json").json()[0]["source"].startswith("数据/")

    original = archive.read_bytes()
    for length in (1536, len(original) // 3):
        archive.write_bytes(original[:length])
        assert archive.name in expect_import_error(dbtool, archive)
    if archive_format != "tar":
        archive.write_bytes(original)
        flip_bit(archive, -6 if archive_format == "gztar" else len(original) // 2)
        assert "corrupt" in expect_import_error(dbtool, archive)


def test_malformed_idx_files_leave_no_store(dbtool: Program, tiny_idx: Path) -> None:
    original = generate_stripes(100).encode_idx_images()
    for data, expected_error in [
        (original[:-1], "after 99 of its 100 images"),
        (original + b"x", "has trailing data after"),
        (gzip.compress(original)[:-3], "truncated"),
        (generate_stripes(99).encode_idx_images(), "99 images but"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"", "within its header"),
    ]:
        (tiny_idx / IMAGES).write_bytes(data)
        assert expected_error in expect_import_error(dbtool, tiny_idx)
    dbtool("import", tiny_idx, "out", "--split", "test")


def test_cifar100_preserves_names_labels_and_channel_order(dbtool: Program, tmp_path: Path) -> None:
    (tmp_path / "train.bin").write_bytes(bytes([0, 1]) + bytes([200] * 1024 + [100] * 1024 + [0] * 1024))
    (tmp_path / "fine_label_names.txt").write_bytes("\ufeffapple\r\n\r\n café \r\n".encode())
    (tmp_path / "one.txt").write_text("only\n")
    assert "has label 1" in expect_import_error(dbtool, tmp_path / "train.bin", "--labels", "one.txt")
    dbtool("import", "train.bin", "fine")
    dbtool("import", "train.bin", "coarse", "--coarse", "--labels", "one.txt")
    assert dbtool("ls", "fine").stdout == "0\t00000\t1\tcafé\t3x32x32\ttrain.bin\n"
    assert dbtool("ls", "coarse", "--json").json()[0]["name"] == "only"
    png = dbtool("get", "fine", 0, "-").output
    first_row = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :])
    assert first_row[1:4] == bytes([200, 100, 0])


def test_verify_detects_any_flipped_bit(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    dbtool("import", tiny_idx, "out", "--split", "train")
    rng = random.Random(1)
    for name in ("manifest.json", "shard-00000.idx", "shard-00000/data.mdb"):
        path = tmp_path / "out" / name
        for offset in rng.sample(range(path.stat().st_size), 12):
            flip_bit(path, offset)
            assert name.split("/")[0] in dbtool.expect_error("verify", "out")
            dbtool("ls", "out/shard-00000", status=None)
            flip_bit(path, offset)
    assert dbtool("verify", "out", "--json").json()["ok"]
    flip_bit(path, path.read_bytes().index(generate_stripes(100).images[42]))
    assert "shard-00000: record 42 " in dbtool.expect_error("verify", "out")
    assert "record 42 " in dbtool.expect_error("get", "out", 42, "x.png")


def test_import_requires_an_empty_output_directory(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    (tmp_path / "out").mkdir()
    dbtool("import", tiny_idx, "out")
    assert "already exists" in dbtool.expect_error("import", tiny_idx, "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["test", "train"]


@posix_only
def test_a_full_disk_leaves_no_store(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    import resource

    def limit_file_size(size: int) -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        if RUNNER:  # A Windows program cannot ignore Linux's signal for itself.
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    for limit in (100, 9000, 18000):
        message = dbtool.expect_error(
            "import", tiny_idx, "out", preexec_fn=functools.partial(limit_file_size, limit)
        )
        assert "free some space" in message
        assert not list(tmp_path.glob("out*"))


@posix_only
def test_interrupted_import_leaves_no_store(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    Samples(1, [b"x"] * 2_000_000, [0] * 2_000_000).write_idx(tmp_path / "long")
    for stop_signal in (signal.SIGINT, signal.SIGKILL):
        process = dbtool.start("import", "long", "out")
        while process.poll() is None and not (tmp_path / "out.partial/store").exists():
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        concurrent_import = dbtool("import", tiny_idx, "out", status=None)
        process.send_signal(stop_signal)
        process.send_signal(signal.SIGCONT)
        wait_for_exit(process, 1 if stop_signal == signal.SIGINT else -stop_signal)
        assert "another import" in concurrent_import.stderr
        assert [path.name for path in tmp_path.glob("out*")] == ["out.partial"] * (
            stop_signal == signal.SIGKILL
        )
    dbtool("import", tiny_idx, "out")
    assert not (tmp_path / "out.partial").exists()
