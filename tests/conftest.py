"""Fixtures for the tests of the two programs."""

import os
from pathlib import Path

import pytest
from programs import ROOT, Program
from synthetic import generate_stripes
from training_fixtures import Project


@pytest.fixture
def dbtool(tmp_path: Path) -> Program:
    """Runs in the test's own directory."""
    return Program("dbtool", tmp_path)


@pytest.fixture
def train(tmp_path: Path) -> Program:
    """Runs in the test's own directory."""
    return Program("train", tmp_path)


@pytest.fixture(scope="session")
def real_data() -> Path:
    """The directory of public datasets, nets and weights. Skips the test if it is absent."""
    directory = ROOT / os.environ.get("SHARDLINE_TEST_DATA", "../shared/data")
    if not directory.is_dir():
        pytest.skip("no real data; set SHARDLINE_TEST_DATA to its directory")
    return directory.resolve()


@pytest.fixture
def tiny_idx(tmp_path: Path) -> Path:
    """A directory like MNIST's, with 100 training and 30 test (seed 1) images from generate_stripes()."""
    generate_stripes(100).write_idx(tmp_path / "idx", "train")
    return generate_stripes(30, seed=1).write_idx(tmp_path / "idx", "t10k")


@pytest.fixture
def project(train: Program, dbtool: Program) -> Project:
    return Project(train, dbtool).create_inputs()
