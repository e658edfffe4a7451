"""Small sources for the tests of the importer."""

import random
from pathlib import Path


def create_ppm(width: int, height: int, seed: int = 0) -> bytes:
    return f"P6\n{width} {height}\n255\n".encode() + random.Random(seed).randbytes(3 * width * height)


def write_class_directories(directory: Path, counts: dict[str, int], side: int = 8) -> Path:
    for name, count in counts.items():
        (directory / name).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            (directory / name / f"{i:03}.ppm").write_bytes(create_ppm(side, side, i))
    return directory


def write_voc(
    directory: Path, count: int, side: int = 40, name: str = "cat", bad: tuple[int, ...] = ()
) -> Path:
    """Every other image has a box that overflows. Those whose indices are in `bad` are truncated."""
    for part in ("JPEGImages", "Annotations"):
        (directory / part).mkdir(parents=True, exist_ok=True)
    for i in range(count):
        image = create_ppm(side, side, i)
        (directory / f"JPEGImages/{i:03}.ppm").write_bytes(image[:-9] if i in bad else image)
        corners = f"<xmin>2</xmin><ymin>3</ymin><xmax>{side + 9 if i % 2 else 7}</xmax><ymax>8</ymax>"
        (directory / f"Annotations/{i:03}.xml").write_text(
            f"<annotation><object><name>{name}</name><bndbox>{corners}</bndbox></object></annotation>"
        )
    return directory


def read_files(directory: Path) -> dict[str, bytes]:
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
