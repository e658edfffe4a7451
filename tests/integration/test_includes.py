"""Includes follow the layering rules without cycles, and only common/platform depends on the OS."""

import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import pytest
from programs import ROOT

Tree = dict[str, str]  # Each file's text, by its path from the root.

PRODUCT = ("include", "common", "formats", "train", "dbtool")
PROTOBUF = r"protobuf-c/|formats/"
# Files that match the first pattern may not include those that match the second, even transitively.
FORBIDDEN_INCLUDES = [
    (r"include/", r"common/|formats/|train/|dbtool/"),
    (r"common/", rf"{PROTOBUF}|train/|dbtool/"),
    (r"common/platform/", r"common/(?!platform/)"),
    (r"common/base/", r"common/(?!base/|platform/)"),
    (r"common/store/", r"common/image/"),
    (r"formats/", r"train/|dbtool/"),
    (r"formats/datasets/", r"common/store/(?!summary\.h|checksum\.h)"),
    (r"dbtool/", r"train/"),
    (r"train/", r"dbtool/"),
    (r"train/(?!cli/)", r"train/cli/"),
    (r"train/(?!cli/|api/)", r"train/api/"),
    (r"train/ir/", rf"{PROTOBUF}|train/(?!ir/)"),
    (r"train/passes/", rf"{PROTOBUF}|train/(?!ir/|passes/)"),
    (r"train/backend/", rf"{PROTOBUF}|train/(?!backend/|ir/)"),
    (r"train/runtime/", rf"{PROTOBUF}|train/(?!backend/|ir/|passes/|runtime/)"),
    # A backend's files are private. train/backend/host holds the kernels that backends share.
    (r"(?!train/backend/)", r"train/backend/host/"),
    *((rf"(?!train/backend/{name}/)", rf"train/backend/{name}/") for name in ("ref", "cpu", "cuda")),
    (r"train/comm/", rf"{PROTOBUF}|train/(?!backend/|ir/|comm/)"),
    (r"train/layers/", r"train/(?!layers/|ir/)"),
    (r"train/(?!cli/|api/|solver/)", r"train/solver/"),
    (r"train/model/", r"train/(evaluation|predict|export|report)/"),
    (r"", r"tests/|bench/|python/|\.\.?/"),
]
SYSTEM_HEADER = re.compile(
    r"(sys|linux|netinet|arpa)/"
    r"|(unistd|fcntl|dirent|dlfcn|pthread|sched|poll|termios|spawn|pwd|glob|ftw|semaphore|malloc"
    r"|windows|winsock2?|shellapi|shlobj|psapi|io|direct|process|conio)\.h"
)
SYSTEM_CONDITION = re.compile(
    r"^\s*#\s*(?:el)?if(?:.|\\\n)*?\b(_WIN\d+|_MSC_VER|__(?:linux|unix|APPLE|MINGW|CYGWIN|GLIBC|\w+BSD)\w*)",
    re.MULTILINE,
)


def parse_includes(text: str) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.MULTILINE)


def find_include_chains(tree: Tree, start: str) -> dict[str, str]:
    """Returns the shortest include chain to each header that `start` includes transitively."""
    chains, queue = {start: start}, [start]
    for path in queue:
        for name in parse_includes(tree.get(path, "")):
            if name not in chains:
                chains[name] = f"{chains[path]} -> {name}"
                queue.append(name)
    del chains[start]
    return chains


def find_violations(tree: Tree) -> Iterator[str]:
    for path, text in tree.items():
        forbidden = re.compile(
            "|".join(included for includer, included in FORBIDDEN_INCLUDES if re.match(includer, path))
        )
        yield from (chain for name, chain in find_include_chains(tree, path).items() if forbidden.match(name))
        if not path.startswith("common/platform/"):
            yield from (f"{path} -> {name}" for name in parse_includes(text) if SYSTEM_HEADER.match(name))
            yield from (f"{path} tests {macro}" for macro in SYSTEM_CONDITION.findall(text))


def find_directory_cycle(tree: Tree) -> list[str]:
    """Returns one cycle, with its first directory repeated at the end, or an empty list.

    Each depth is checked with deeper directories merged into their ancestor, which also finds a/x -> b -> a.
    """
    edges = [
        (path.split("/")[:-1], name.split("/")[:-1])
        for path, text in tree.items()
        for name in parse_includes(text)
    ]
    for depth in range(1, max(path.count("/") for path in tree) + 1):
        dependencies: dict[str, set[str]] = defaultdict(set)
        for source, target in edges:
            if source[:depth] != target[:depth]:
                dependencies["/".join(source[:depth])].add("/".join(target[:depth]))
        try:
            TopologicalSorter(dependencies).prepare()
        except CycleError as error:
            return list(reversed(error.args[1]))
    return []


@pytest.fixture(scope="module", name="tree")
def read_source_tree() -> Tree:
    return {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for directory in PRODUCT
        for path in (ROOT / directory).rglob("*")
        if path.suffix in (".c", ".cc", ".h")
    }


def test_no_directories_form_a_cycle(tree: Tree) -> None:
    cycle = find_directory_cycle(tree)
    assert not cycle, " -> ".join(cycle)


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([("a", "b"), ("b", "a")], {"a", "b"}),
        ([("t/a", "t/b"), ("t/b", "t/c"), ("t/c", "t/a")], {"t/a", "t/b", "t/c"}),
        ([("t/a", "t/a/x"), ("t/a/x", "t/a")], {"t/a", "t/a/x"}),
        ([("t/a/x", "t/b"), ("t/b", "t/a")], {"t/a", "t/b"}),
        ([("t/a", "t/a"), ("t/a", "t/b"), ("t/a", "t/a/x"), ("t/a/x", "t/b")], set()),
    ],
    ids=["two directories", "three directories", "parent and child", "through a child", "acyclic"],
)
def test_a_directory_cycle_is_found(edges: list[tuple[str, str]], expected: set[str]) -> None:
    files = {f"{source}/{i}.c": f'#include "{target}/a.h"' for i, (source, target) in enumerate(edges)}
    assert set(find_directory_cycle(files)) == expected


def test_source_tree_follows_the_layering_rules(tree: Tree) -> None:
    assert "common/base/error.h" in find_include_chains(tree, "train/layers/registry.c")
    assert not list(find_violations(tree)), "\n".join(find_violations(tree))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("include/shardline.h", "common/base/error.h"),
        ("common/base/a.c", "formats/caffe/blob.h"),
        ("common/base/a.c", "common/store/reader.h"),
        ("common/store/a.c", "protobuf-c/protobuf-c.h"),
        ("common/store/a.c", "common/image/image.h"),
        ("common/store/a.c", "../../train/model/net.h"),
        ("common/store/a.c", "unistd.h"),
        ("formats/caffe/a.c", "train/ir/op.h"),
        ("formats/datasets/a.c", "common/store/writer.h"),
        ("dbtool/a.c", "train/model/net.h"),
        ("dbtool/a.c", "sys/stat.h"),
        ("train/cli/a.c", "dbtool/commands.h"),
        ("train/cli/a.c", "tests/support/test.h"),
        ("train/model/a.c", "train/cli/shared.h"),
        ("train/model/a.c", "train/api/a.h"),
        ("train/backend/cpu/a.c", "train/layers/layer.h"),
        ("train/backend/cpu/a.c", "formats/caffe/schema/net.pb-c.h"),
        ("train/comm/a.c", "train/solver/solver.h"),
        ("train/layers/a.c", "train/backend/backend.h"),
        ("train/report/a.c", "train/solver/solver.h"),
        ("common/platform/a.c", "common/base/error.h"),
        ("train/ir/a.c", "train/backend/backend.h"),
        ("train/ir/a.c", "train/passes/passes.h"),
        ("train/passes/a.c", "train/runtime/program.h"),
        ("train/backend/a.c", "train/runtime/device.h"),
        ("train/backend/a.c", "train/backend/cuda/cuda.h"),
        ("train/backend/cpu/a.c", "train/backend/ref/kernels.h"),
        ("train/comm/a.c", "train/backend/cuda/collectives.h"),
        ("train/runtime/a.c", "train/backend/cpu/cpu.h"),
        ("train/cli/a.c", "train/backend/host/host.h"),
        ("train/model/a.c", "train/solver/solver.h"),
        ("train/model/a.c", "train/evaluation/scores.h"),
        ("train/predict/a.c", "train/solver/solver.h"),
        ("train/export/a.c", "train/solver/solver.h"),
    ],
)
def test_forbidden_include_is_detected(path: str, name: str) -> None:
    assert list(find_violations({path: f'#include "{name}"'})) == [f"{path} -> {name}"]


def test_transitive_forbidden_include_is_detected() -> None:
    tree = {
        "common/store/a.c": '#include "common/page/page.h"',
        "common/page/page.h": '#include "common/image/image.h"',
    }
    assert list(find_violations(tree)) == ["common/store/a.c -> common/page/page.h -> common/image/image.h"]


@pytest.mark.parametrize("line", ["#ifdef _WIN32", "#ifndef _WIN32", "# elif A || \\\n defined(_WIN32)"])
def test_only_the_platform_layer_may_test_os_macros(line: str) -> None:
    assert list(find_violations({"train/cli/a.c": line})) == ["train/cli/a.c tests _WIN32"]
    assert list(find_violations({"common/platform/a.c": f"{line}\n#include <windows.h>"})) == []
