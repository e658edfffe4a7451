"""Points the Python package at the build that is under test."""

import os

import pytest
from programs import BUILD, ROOT, RUNNER, SANITIZED, SUFFIX

os.environ["SHARDLINE_LIBRARY"] = str(BUILD / ("bin/shardline.dll" if SUFFIX else "lib/libshardline.so.0"))
os.environ["PYTHONPATH"] = str(ROOT / "python")

needs_library = pytest.mark.skipif(
    bool(RUNNER) or (SANITIZED and "libasan" not in os.environ.get("LD_PRELOAD", "")),
    reason="this Python cannot load a Windows or sanitized library; test_package.py runs the latter",
)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it uses fork, signals or /proc")
