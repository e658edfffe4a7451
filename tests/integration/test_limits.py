"""Input past a limit in docs/limits.md is rejected cheaply, and names from data are sanitized."""

import csv
import gzip
import io
import re
import resource
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest
from databases import (
    create_annotated_datum,
    create_encoded_datum,
    create_gray_png,
    encode_field,
    encode_varint,
    write_database,
    write_labelmap,
)
from detection_fixtures import DETECTIONS, DETECTOR, EVALUATION
from layouts import IMAGE, format_voc_xml, write_files
from programs import RUNNER, SANITIZED, Program
from training_fixtures import NET, Project

MEMORY_BYTES, CPU_SECONDS = 1_000_000_000, 1
SIDE = 20_000  # 400 megapixels


def set_resource_limits() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def expect_limit_error(program: Program, *arguments: object) -> str:
    """Sanitizers and Wine reserve more address space than RLIMIT_AS allows. Thread stacks count too."""
    threads = ("--threads", 2) if arguments[0] != "summary" else ()
    message = program.expect_error(
        *arguments, *threads, preexec_fn=None if SANITIZED or RUNNER else set_resource_limits
    )
    assert not list(program.directory.glob("out*"))
    return message


def write_sparse_file(path: Path, size: int, start: bytes = b"") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def create_png_with_header_size(width: int, height: int) -> bytes:
    header, small = b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0), create_gray_png(0)
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


HUGE_IMAGES = {
    "square.png": create_png_with_header_size(SIDE, SIDE),
    "thin.png": create_png_with_header_size(1_000_001, 1),
    "square.ppm": f"P6 {SIDE} {SIDE} 255\n".encode() + bytes(99),
    "square.bmp": b"BM" + struct.pack("<I4x4I2H24x", 154, 54, 40, SIDE, SIDE, 1, 24) + bytes(100),
    "progressive.jpg": b"\xff\xd8\xff\xc2"
    + struct.pack(">HB2H4B", 11, 8, SIDE, SIDE, 1, 1, 0x11, 0)
    + b"\xff\xda\0\x08\1\1\0\0\0\0"
    + bytes(99),
}


@pytest.mark.parametrize("name", HUGE_IMAGES)
def test_oversized_image_is_rejected(dbtool: Program, tmp_path: Path, name: str) -> None:
    write_files(tmp_path / "photos", {f"cat/{name}": HUGE_IMAGES[name], "dog/a.pgm": IMAGE})
    assert re.search(
        f"{name}.*past the limit of 268435456 pixels", expect_limit_error(dbtool, "import", "photos", "out")
    )


def test_oversized_idx_image_is_rejected(dbtool: Program, tmp_path: Path) -> None:
    images, labels = struct.pack(">4I", 0x803, 1, SIDE, SIDE), struct.pack(">2IB", 0x801, 1, 0)
    write_files(tmp_path / "idx", {"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": labels})
    assert "268435456 pixels" in expect_limit_error(dbtool, "import", "idx", "out")


@pytest.mark.skipif(bool(RUNNER), reason="Wine shows links as plain directories")
def test_exponential_symlink_paths_are_rejected(dbtool: Program, tmp_path: Path) -> None:
    """Each level has two links to the next, which makes a billion paths to the last."""
    write_files(tmp_path / "maze", {"30/a.pgm": IMAGE})
    for level in range(30):
        (tmp_path / f"maze/{level}").mkdir()
        for link in "left", "right":
            (tmp_path / f"maze/{level}/{link}").symlink_to(f"../{level + 1}")
    assert "over 256 ways" in expect_limit_error(dbtool, "import", "maze/0", "out")


def test_oversized_files_and_records_are_rejected(dbtool: Program, tmp_path: Path) -> None:
    write_sparse_file(
        write_files(tmp_path / "photos", {"dog/a.pgm": IMAGE}) / "cat/a.pgm", 2_000_000_001, IMAGE
    )
    assert "past the limit of 2.0 GB" in expect_limit_error(dbtool, "import", "photos", "out")
    write_files(tmp_path / "voc", {"a.pgm": IMAGE, "b.pgm": IMAGE, "a.xml": format_voc_xml()})
    write_sparse_file(tmp_path / "voc/b.xml", 64_000_001, format_voc_xml().encode())
    assert "past the limit of 64.0 MB" in expect_limit_error(dbtool, "import", "voc", "out")
    write_files(tmp_path, {"words.txt": "a" * 16_000_001})
    assert "past the limit of 16.0 MB" in expect_limit_error(
        dbtool, "import", "words.txt", "out", "--format", "words"
    )


@pytest.mark.parametrize(
    "record",
    [
        encode_varint(4 << 3 | 2) + encode_varint(1 << 40) + bytes(9),
        encode_field(1, 3) + encode_field(2, SIDE) + encode_field(3, SIDE) + encode_field(4, bytes(9)),
        create_encoded_datum(create_png_with_header_size(SIDE, SIDE), 0),
    ],
    ids=["length", "shape", "image"],
)
def test_record_with_oversized_declared_size_is_rejected(
    dbtool: Program, train: Program, tmp_path: Path, record: bytes
) -> None:
    write_database(tmp_path / "bare", [(b"0", record)])
    assert "record 0" in expect_limit_error(dbtool, "import", "bare", "out")
    write_files(tmp_path, {"net.prototxt": NET})
    assert "record 0" in expect_limit_error(train, "time", "--model", "net.prototxt", "--train-data", "bare")


def test_excessive_nesting_is_rejected(dbtool: Program, train: Program, tmp_path: Path) -> None:
    write_files(tmp_path / "voc", {"a.pgm": IMAGE, "a.xml": "<annotation>" + "<a>" * 3_000_000})
    assert "limit of 100 deep" in expect_limit_error(dbtool, "import", "voc", "out")
    write_files(
        tmp_path / "coco", {"a.pgm": IMAGE, "a.json": '{"images": [' + "[" * 9999 + "]" * 9999 + "]}"}
    )
    assert "depth" in expect_limit_error(dbtool, "import", "coco/a.json", "out", "--format", "coco")
    write_files(tmp_path, {"deep.prototxt": "layer { " * 100_000, "long.prototxt": "layer {} " * 250_001})
    assert "deep.prototxt:1" in expect_limit_error(train, "summary", "--model", "deep.prototxt")
    assert "limit of 250000 blocks" in expect_limit_error(train, "summary", "--model", "long.prototxt")


def compress_zeros(start: bytes, size: int) -> bytes:
    """A gzip file may have many members, so one small one is compressed and repeated."""
    return gzip.compress(start) + gzip.compress(bytes(1 << 20)) * (size >> 20)


def create_tar_header(name: str, size: int, pax: dict[str, str] | None = None) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.pax_headers = size, pax or {}
    return member.tobuf()


def create_large_member_tgz() -> bytes:
    return compress_zeros(create_tar_header("cat/a.pgm", 4 << 30), 4 << 30)


def create_many_member_tgz() -> bytes:
    return compress_zeros(create_tar_header("cat/a.pgm", 1 << 20), 1 << 20) * 4096


def create_sparse_member_tar() -> bytes:
    pax = {
        "GNU.sparse.size": str(1 << 40),
        "GNU.sparse.numblocks": "1",
        "GNU.sparse.map": f"{(1 << 40) - 512},512",
    }
    return create_tar_header("cat/a.pgm", 512, pax) + bytes(3 * 512)


def create_zero_filled_zip() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cat/a.pgm", bytes(80_000_000))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "create_archive"),
    [
        ("a.tgz", create_large_member_tgz),
        ("a.tgz", create_many_member_tgz),
        ("a.tar", create_sparse_member_tar),
        ("a.zip", create_zero_filled_zip),
    ],
)
def test_archive_decompression_bomb_is_rejected(
    dbtool: Program, tmp_path: Path, name: str, create_archive: Callable[[], bytes]
) -> None:
    write_files(tmp_path, {name: create_archive()})
    assert f"{name}: expands past the limit of 100 times" in expect_limit_error(dbtool, "import", name, "out")


def test_gzip_decompression_bomb_is_rejected(dbtool: Program, tmp_path: Path) -> None:
    images = compress_zeros(struct.pack(">4I", 0x803, 4, 16384, 16384), 1 << 30)
    labels = struct.pack(">2I4x", 0x801, 4)
    write_files(tmp_path / "idx", {"train-images-idx3-ubyte.gz": images, "train-labels-idx1-ubyte": labels})
    assert "expands past the limit of 100 times" in expect_limit_error(dbtool, "import", "idx", "out")


INPUT = 'layer { name: "in" type: "Input" top: "in" input_param { shape { dim: %s } } }\n'
LAYER = 'layer { name: "big" type: "%s" bottom: "in" top: "big" %s }'


@pytest.mark.parametrize(
    ("net", "layer_name"),
    [
        (INPUT % "[65536, 65536]", "in"),
        (INPUT % "[2147483647, 2147483647, 2147483647]", "in"),
        (INPUT % "[1, 65536]" + LAYER % ("InnerProduct", "inner_product_param { num_output: 65536 }"), "big"),
        (
            INPUT % "[1, 1, 4096, 4096]"
            + LAYER % ("Convolution", "convolution_param { num_output: 512 kernel_size: 1 }"),
            "big",
        ),
    ],
    ids=["input", "overflow", "weights", "output"],
)
def test_oversized_blob_is_rejected(train: Program, tmp_path: Path, net: str, layer_name: str) -> None:
    write_files(tmp_path, {"net.prototxt": net})
    message = expect_limit_error(train, "time", "--model", "net.prototxt")
    assert f"'{layer_name}'" in message
    assert "out of memory" not in message


def test_oversized_model_files_are_rejected(project: Project) -> None:
    train, directory = project.train, project.directory
    write_sparse_file(directory / "long.prototxt", 16_000_001)
    assert "past the limit of 16.0 MB" in expect_limit_error(train, "summary", "--model", "long.prototxt")
    test = ("test", "--model", "net.prototxt", "--weights")
    assert "past the limit of 2.1 GB" in expect_limit_error(
        train, *test, write_sparse_file(directory / "long.caffemodel", 1 << 31)
    )
    blob = encode_field(7, encode_field(1, encode_varint(1 << 20) * 2))
    write_files(
        directory,
        {"wide.caffemodel": encode_field(100, encode_field(1, b"conv") + encode_field(7, blob) * 2)},
    )
    assert "too large" in expect_limit_error(train, *test, "wide.caffemodel")
    assert "batch" in expect_limit_error(
        train, "time", "--model", "net.prototxt", "--batch-size", 2_000_000_000
    )


MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", '=1+1,"<img src=x>'
UNSAFE_NAMES = ["../../up", "..\\..\\up", "..", "C:up", "a:stream", "CON", "nul.txt", "dot."]
UNSAFE_NAMES += ["Twin", "twin", MARKUP, "line\nbreak"]
UNSAFE = re.compile(r'[<>:"\\|?*\0-\x1f]|[. ]$|^(con|nul)(\.|$)', re.IGNORECASE)


class Sandbox:
    """Programs work three levels down, so that path traversal is detected."""

    def __init__(self, root: Path) -> None:
        self.root, self.directory = root, root / "one/two/three"
        self.directory.mkdir(parents=True)
        self.dbtool, self.train = Program("dbtool", self.directory), Program("train", self.directory)

    def run_and_check_outputs(self, program: Program, out: str, *arguments: object) -> list[Path]:
        """Checks that the command created only `out`, with names that are distinct on Windows too."""
        before = set(self.root.rglob("*"))
        program(*arguments)
        created = set(self.root.rglob("*")) - before
        assert all(
            path.is_relative_to(self.directory / out) and not UNSAFE.search(path.name) for path in created
        )
        assert len({str(path).lower() for path in created}) == len(created)
        return [path for path in created if path.is_file()]

    def create_unsafe_name_store(self, detection: bool) -> None:
        """Each key and class has one of UNSAFE_NAMES."""
        keys = [f"{i:08}_{name}.png".encode() for i, name in enumerate(UNSAFE_NAMES)]
        values = [
            create_annotated_datum(create_gray_png(i), [(i + 1, 0.1, 0.1, 0.6, 0.6)])
            if detection
            else create_encoded_datum(create_gray_png(i), i)
            for i in range(len(UNSAFE_NAMES))
        ]
        write_database(self.directory / "bare", zip(keys, values, strict=True))
        labels = write_labelmap(self.directory / "map.prototxt", ["background"] * detection + UNSAFE_NAMES)
        self.run_and_check_outputs(self.dbtool, "store", "reshard", "bare", "store", "--labels", labels)


@pytest.fixture
def sandbox(tmp_path: Path) -> Sandbox:
    return Sandbox(tmp_path)


def write_tar(path: Path, files: dict[str, bytes], links: dict[str, Path]) -> None:
    with tarfile.open(path, "w") as archive:
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_archive_entries_cannot_escape_the_output(sandbox: Sandbox) -> None:
    names = ["cat/a", "dog/a", "link/a", "../a", "../../a", "..\\..\\a", f"{sandbox.root}/a"]
    write_tar(sandbox.directory / "a.tar", {f"{name}.pgm": IMAGE for name in names}, {"link": sandbox.root})
    assert sandbox.run_and_check_outputs(sandbox.dbtool, "out", "import", "a.tar", "out")


@pytest.mark.parametrize("name", ["c:..", "con", "a:stream"])
def test_a_split_needs_a_safe_name(sandbox: Sandbox, name: str) -> None:
    lists = {"train.txt": b"a.pgm 0\n", f"{name}.txt": b"a.pgm 1\n"}
    write_tar(sandbox.directory / "a.tar", {"a.pgm": IMAGE} | lists, {})
    result = sandbox.dbtool("import", "a.tar", "out", status=None)
    assert result.status == 0 or "not a portable directory name" in result.stderr
    assert not any(UNSAFE.search(path.name) for path in sandbox.root.rglob("*"))
    assert {path.name for path in sandbox.directory.iterdir()} <= {"a.tar", "out"}


@pytest.mark.parametrize("detection", [False, True])
def test_dbtool_sanitizes_names_from_data(sandbox: Sandbox, detection: bool) -> None:
    sandbox.create_unsafe_name_store(detection)
    dbtool = sandbox.dbtool
    for name in ("voc", "coco", "yolo", "folder") if detection else ("folder",):
        files = sandbox.run_and_check_outputs(dbtool, name, "export", "store", name, "--format", name)
        assert sum(path.suffix == ".png" for path in files) == len(UNSAFE_NAMES)
    sandbox.run_and_check_outputs(dbtool, "parts", "split", "store", "parts")
    sandbox.run_and_check_outputs(dbtool, "a.png", "get", "store", 0, "a.png", "--draw")
    (page,) = sandbox.run_and_check_outputs(dbtool, "page.html", "browse", "store", "page.html")
    assert "<img src=x" not in page.read_text()
    assert "line\nbreak" not in dbtool("ls", "store").stdout + dbtool("info", "store").stdout


def test_train_sanitizes_names_from_data(sandbox: Sandbox) -> None:
    sandbox.create_unsafe_name_store(detection=True)
    classes, train = len(UNSAFE_NAMES) + 1, sandbox.train
    net = (
        (DETECTOR + DETECTIONS + EVALUATION)
        .replace('"boxes"', '"store"')
        .replace('top: "loss"', f"top: '{FORMULA}'")
    )
    project = Project(train, sandbox.dbtool)
    project.write_file(
        "net.prototxt", re.sub(r"(num_output: |num_classes: |-1, )3\b", rf"\g<1>{classes}", net)
    )
    solver = project.write_solver(max_iter=2, base_lr=0.001, test_iter=1, test_interval=2)
    sandbox.run_and_check_outputs(train, "run", "--solver", solver, "--out", "run")
    assert "<img src=x" not in (sandbox.directory / "run/report.html").read_text()
    with (sandbox.directory / "run/metrics.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert len({len(row) for row in rows}) == 1
    assert not any(cell.startswith("=") for row in rows for cell in row)

    model = ("--model", "net.prototxt", "--weights", "run/tiny_iter_2.caffemodel")
    results = sandbox.run_and_check_outputs(train, "voc", "test", *model, "--voc-results", "voc")
    assert len(results) == len(UNSAFE_NAMES)
    assert all(len(line.split()) > 5 for path in results for line in path.read_text().splitlines())
    sandbox.run_and_check_outputs(train, "a.png", "preview", *model[:2], "--out", "a.png")
    assert sandbox.run_and_check_outputs(train, "drawn", "predict", *model, "a.png", "--out", "drawn")
