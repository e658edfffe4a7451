"""Stores of over 9 GB, written on each system and read on the other. `make test-large` runs this."""

import os
import random
import shutil
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from programs import Program, wait_for_exit

SIDE, RECORDS = 256, 140_000
NET = """
layer { name: "data" type: "Data" top: "data" top: "label" data_param { batch_size: 50 } }
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
        pooling_param { pool: AVE global_pooling: true } }
layer { name: "scores" type: "InnerProduct" bottom: "pool" top: "scores"
        inner_product_param { num_output: 10 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
"""
SOLVER = (
    f'net: "net.prototxt" base_lr: 1e-6 lr_policy: "fixed" max_iter: {RECORDS // 50} snapshot_prefix: "net"'
)


def generate_image(record: int) -> bytes:
    return random.Random(record).randbytes(SIDE) * SIDE


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    directory = tmp_path_factory.mktemp("source")
    with (directory / "train-images-idx3-ubyte").open("wb") as images:
        images.write(struct.pack(">4I", 0x803, RECORDS, SIDE, SIDE))
        images.writelines(map(generate_image, range(RECORDS)))
    labels = bytes(record % 10 for record in range(RECORDS))
    (directory / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, RECORDS) + labels)
    yield directory
    shutil.rmtree(directory)


def measure_epoch_peak_megabytes(train: Program) -> float:
    """A shuffled epoch reads every record, and checks each against its checksum."""
    (train.directory / "net.prototxt").write_text(NET)
    (train.directory / "solver.prototxt").write_text(SOLVER)
    process = train.start("--solver", "solver.prototxt", "--train-data", "store")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert "Optimization Done" in wait_for_exit(process).stderr
    return usage.ru_maxrss * 1024 / 1e6


@pytest.mark.parametrize(
    ("backend", "max_shard_size", "written_on_linux"),
    [
        ("lmdb", 2_000_000_000, False),
        ("lmdb", 2**32 - 1, True),
        ("lmdb", 2**32 - 1, False),
        ("leveldb", 2_000_000_000, True),
        ("leveldb", 2**32 - 1, False),
    ],
)
def test_large_store_is_portable_between_systems(
    dbtool: Program, train: Program, source: Path, backend: str, max_shard_size: int, written_on_linux: bool
) -> None:
    store = dbtool.directory / "store"
    replace(dbtool, native=written_on_linux)(
        "import", source, store, "--backend", backend, "--shard-size", max_shard_size
    )
    sizes = [
        sum(path.stat().st_size for path in shard.iterdir()) for shard in sorted(store.glob("shard-?????"))
    ]
    assert sum(sizes) > 9e9
    assert max_shard_size * 0.999 < max(sizes) <= max_shard_size

    reader = replace(dbtool, native=not written_on_linux)
    assert reader("verify", store, "--json").json()["records"] == RECORDS
    first_shard = reader("info", store, "--json").json()["shards"][0]["records"]
    for record in (0, first_shard - 1, first_shard, RECORDS - 1):
        assert generate_image(record) in reader("get", store, record, "-", "--raw").output
    assert (
        generate_image(first_shard - 1)
        in reader("get", store / "shard-00000", first_shard - 1, "-", "--raw").output
    )
    peak = measure_epoch_peak_megabytes(replace(train, native=not written_on_linux))
    print(f" {sum(sizes)} bytes, largest shard {max(sizes)}, epoch in {peak:.0f} MB", end=" ")
    assert peak < 500
    shutil.rmtree(store)
