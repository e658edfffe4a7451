"""The Python package's copy of the header, and how it loads the library."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import shardline
from package import needs_library
from programs import ROOT, SANITIZED, Program, wait_for_exit
from shardline import _errors, _header

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/shardline.h").read_text(), flags=re.DOTALL)
CONSTANTS = {name: int(value) for name, value in re.findall(r"enum { SL_(\w+) = (-?\d+) }", HEADER)}
STRUCTS = dict(re.findall(r"typedef struct (\w+) {(.*?)}", HEADER, re.DOTALL))
FUNCTIONS = re.findall(r"^(typedef )?([\w *]+?)(sl_\w+)\((.*?)\);", HEADER, re.DOTALL | re.MULTILINE)


def get_compatible_ctypes(type_name: str, pointer_depth: int) -> list[Any]:
    """The ctypes that can stand for a C type."""
    name = re.sub(r"\bconst\b", "", type_name).strip()
    if (name, pointer_depth) == ("char", 1):
        return [ctypes.c_char_p, ctypes.c_void_p]
    if name in ("sl_log_sink", "sl_progress_callback"):
        return [getattr(_header, name)]
    if pointer_depth:
        return [
            ctypes.c_void_p,
            *(ctypes.POINTER(ctype) for ctype in get_compatible_ctypes(name, pointer_depth - 1) if ctype),
        ]
    if name.startswith("sl_"):
        return [ctypes.c_int if name == "sl_status" else getattr(_header, name, None)]
    return [
        None if name == "void" else getattr(ctypes, f"c_{name}", None) or getattr(ctypes, f"c_{name[:-2]}")
    ]


def parse_declaration(declaration: str) -> list[tuple[str, list[Any]]]:
    """Each name in one such as `const float *mean, *std`, with its compatible ctypes."""
    type_name, declarators = re.findall(r"((?:const )?\w+)(.*)", " ".join(declaration.split()))[0]
    declarations = []
    for declarator in declarators.replace("const", "").split(","):
        name, length = re.findall(r"(\w+)(?:\[(?:SL_)?(\w+)\])?", declarator)[0]
        ctype_options = get_compatible_ctypes(type_name, declarator.count("*"))
        declarations.append(
            (name, [ctype_options[0] * (CONSTANTS.get(length) or int(length))] if length else ctype_options)
        )
    return declarations


@pytest.mark.parametrize("name", STRUCTS)
def test_structs_agree_with_the_header(name: str) -> None:
    header_declarations = [
        field for line in STRUCTS[name].split(";")[:-1] for field in parse_declaration(line)
    ]
    for (field, ctype), (header_field, ctype_options) in zip(
        getattr(_header, name)._fields_, header_declarations, strict=True
    ):
        assert field == header_field and ctype in ctype_options


def test_prototypes_agree_with_the_header() -> None:
    callbacks = {name: getattr(_header, name) for typedef, _, name, _ in FUNCTIONS if typedef}
    binding_types = _header.PROTOTYPES | {
        name: (ctype._restype_, *ctype._argtypes_) for name, ctype in callbacks.items()
    }
    header_declarations = {
        name: [result + name, *arguments.split(",")] for _, result, name, arguments in FUNCTIONS
    }
    for name, ctype_options in binding_types.items():
        for ctype, part in zip(
            ctype_options, [part for part in header_declarations[name] if part != "void"], strict=True
        ):
            assert ctype in parse_declaration(part)[0][1], f"{name}: {part}"


def test_constants_agree_with_the_header() -> None:
    statuses = re.findall(r"SL_(\w+)", re.findall(r"NODISCARD sl_status {(.*?)}", HEADER, re.DOTALL)[0])
    assert [(status.value, status.name) for status in _header.Status] == list(enumerate(statuses))
    assert {s.name for s in _header.Status if s not in _errors.EXCEPTION_BY_STATUS} == {
        "OK",
        "END",
        "INTERRUPTED",
    }
    assert {name: getattr(_header, name) for name in CONSTANTS} == CONSTANTS


@needs_library
def test_version_matches_the_commands(dbtool: Program) -> None:
    assert shardline.__version__ in dbtool("--version").stdout.split()


def test_missing_library_error_names_the_path_and_the_fix(tmp_path: Path) -> None:
    environment = os.environ | {"SHARDLINE_LIBRARY": str(tmp_path / "absent.so")}
    command = [sys.executable, "-c", "import shardline; shardline.open('.')"]
    failure = wait_for_exit(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE), status=1)
    assert re.search(r"ImportError: cannot load .*absent.so.*pip", failure.stderr)


@pytest.mark.skipif(not SANITIZED, reason="the tests run directly")
def test_the_package_under_the_sanitizers(tmp_path: Path) -> None:
    """Their runtime must be loaded before Python, which leaks by design."""
    compiler = os.environ.get("CC", "cc")
    runtimes = [
        subprocess.getoutput(f"{compiler} -print-file-name=lib{name}.so") for name in ("asan", "stdc++")
    ]
    environment = os.environ | {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("data", "net")]
    command = [sys.executable, "-m", "pytest", "-qs", f"--basetemp={tmp_path / 'tests'}", *map(str, files)]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    report = wait_for_exit(process, status=None)
    assert report.status == 0 and " passed" in report.stdout, report.stdout
