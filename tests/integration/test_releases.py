"""Stores and snapshots that earlier releases wrote give the results that those releases recorded."""

import json
import tarfile
from pathlib import Path
from typing import Any

import pytest
from import_inputs import read_files
from programs import Program
from release_fixtures import (
    BACKENDS,
    FIXTURE_DIRECTORY,
    TASKS,
    compute_training_results,
    read_store_contents,
)

RELEASES = ("75fdd55", "43ad666")

pytestmark = [pytest.mark.parametrize("task", TASKS), pytest.mark.parametrize("backend", BACKENDS)]


@pytest.fixture(params=RELEASES)
def expected(request: pytest.FixtureRequest, tmp_path: Path) -> Any:
    """Extracts a release's files into the test's directory, and returns its results by store name."""
    with tarfile.open(FIXTURE_DIRECTORY / f"{request.param}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Absent before Python 3.11.4.
        archive.extractall(tmp_path)
    return json.loads((tmp_path / "expected.json").read_bytes())


def test_a_released_store_verifies_and_reads_unchanged(
    dbtool: Program, tmp_path: Path, expected: Any, task: str, backend: str
) -> None:
    store = f"{task}-{backend}"
    original_files = read_files(tmp_path / store)
    actual, recorded = read_store_contents(dbtool, store), expected[store]["contents"]
    # A later version may list more fields.
    actual["records"] = [
        {name: record[name] for name in recorded_record}
        for record, recorded_record in zip(actual["records"], recorded["records"], strict=True)
    ]
    assert actual == recorded
    assert read_files(tmp_path / store) == original_files


def test_a_released_snapshot_scores_fine_tunes_and_resumes(
    train: Program, expected: Any, task: str, backend: str
) -> None:
    store = f"{task}-{backend}"
    actual = compute_training_results(train, task, store)
    for name, values in expected[store]["training"].items():
        assert actual[name] == pytest.approx(values, rel=1e-3), name


def test_resharding_a_released_store_keeps_its_identity(
    dbtool: Program, expected: Any, task: str, backend: str
) -> None:
    """Only writers compute the identity hash, so reading cannot show that its definition has changed."""
    store = f"{task}-{backend}"
    dbtool("reshard", store, "resharded")
    [shard] = dbtool("info", "resharded", "--json").json()["shards"]
    recorded_shards = expected[store]["contents"]["info"]["shards"]
    assert int(shard["identity"], 16) == sum(int(entry["identity"], 16) for entry in recorded_shards) % 2**64
