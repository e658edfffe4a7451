"""Puts the library and the commands into the wheel. pyproject.toml names this as Hatchling's build hook.

For a cross build, SHARDLINE_WHEEL_FILES names the directory that `make wheel-files` has filled, and
SHARDLINE_WHEEL_PLATFORM the system that it is for.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

if sys.platform == "win32":
    MAKE_VARIABLES = ["CC=gcc"]
    MISSING_MAKE_HINT = (
        "install the ready-made wheel, or run pip in MSYS2's UCRT64 shell as docs/python.md describes"
    )
else:
    MAKE_VARIABLES: list[str] = []
    MISSING_MAKE_HINT = "on Debian or Ubuntu, run 'sudo apt-get install make'"


def build_wheel_files(root: Path) -> Path:
    if not shutil.which("make"):
        sys.exit(f"Shardline is built with make, which is missing: {MISSING_MAKE_HINT}")
    if subprocess.run(["make", "wheel-files", "BUILD=build", *MAKE_VARIABLES], cwd=root).returncode:
        sys.exit("Shardline's C library could not be built. The lines above name any missing packages.")
    return root / "build/wheel"


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        prebuilt_directory = os.environ.get("SHARDLINE_WHEEL_FILES")
        directory = Path(prebuilt_directory) if prebuilt_directory else build_wheel_files(Path(self.root))
        platform = os.environ.get("SHARDLINE_WHEEL_PLATFORM", sysconfig.get_platform())
        build_data["tag"] = "py3-none-" + re.sub(r"\W", "_", platform)
        build_data["pure_python"] = False
        for kind in "shared_scripts", "shared_data", "extra_metadata":
            build_data[kind] |= {str(path): path.name for path in directory.glob(f"{kind}/*")}
        for path in (directory / "package").iterdir():
            if version == "editable":  # The package then runs from the checkout.
                shutil.copy(path, Path(self.root, "python/shardline"))
            else:
                build_data["force_include"][str(path)] = f"shardline/{path.name}"
