"""get, mean and lint give correct results for stores and bare databases."""

import struct
from pathlib import Path
from typing import Any

import pytest
from inspect_fixtures import (
    create_annotated_record,
    create_encoded_record,
    create_noise_ppm,
    decode_png_rows,
    write_lmdb,
)
from programs import Program
from synthetic import Samples, generate_stripes

LARGE_BOX = (1, 0.1, 0.1, 0.9, 0.9)


def run_lint(dbtool: Program, *args: object) -> dict[str, list[Any]]:
    """Returns the record indices, or else the labels, for each kind of diagnostic."""
    report = dbtool("lint", *args, "--json", "--examples", 1000).json()["findings"]
    assert all(diagnostic["count"] == len(diagnostic["examples"]) for diagnostic in report)
    return {
        diagnostic["kind"]: sorted(case.get("record", case.get("label")) for case in diagnostic["examples"])
        for diagnostic in report
    }


def test_get_returns_the_file_or_draws_its_boxes(dbtool: Program, tmp_path: Path) -> None:
    black = b"P5 40 40 255\n" + bytes(1600)
    write_lmdb(
        tmp_path / "db",
        [
            create_annotated_record(black, (7, 0.25, 0.5, 0.75, 0.9)),
            create_annotated_record(b"GIF89a", LARGE_BOX),
        ],
    )
    assert dbtool("get", "db", 0, "-").output == black
    rows = decode_png_rows(dbtool("get", "db", 0, "-", "--draw").output)
    drawn_columns = [[x for x in range(40) if any(row[3 * x : 3 * x + 3])] for row in rows]
    assert drawn_columns[20] == drawn_columns[35] == list(range(10, 30))
    assert drawn_columns[21:35] == [[10, 29]] * 14
    assert [y for y in range(40) if drawn_columns[y]] == list(range(10, 36))  # The caption is above the box.
    dbtool("get", "db", 0, "out.JPG", "--draw")
    assert (tmp_path / "out.JPG").read_bytes().startswith(b"\xff\xd8")
    assert "record 1 cannot be converted to an image" in dbtool.expect_error("get", "db", 1, "-", "--draw")
    assert "--draw" in dbtool.expect_error("get", "db", 0, "-", "--draw", "--raw", status=2)


def test_mean_decodes_gray_and_color_files(dbtool: Program, tmp_path: Path) -> None:
    gray, color = b"P5 2 1 255\n\x0a\x14", b"P6 2 1 255\n\x00\x1e\x3c\x00\x1e\x3c"
    write_lmdb(tmp_path / "db", map(create_encoded_record, [gray] * 19 + [color] * 20 + [gray]))
    assert dbtool("mean", "db", "mean", "--json").json() == {"records": 40, "mean_values": [37.5, 22.5, 7.5]}
    assert struct.pack("<6f", 35, 40, 20, 25, 5, 10) in (tmp_path / "mean").read_bytes()

    write_lmdb(
        tmp_path / "mixed",
        [create_annotated_record(color, LARGE_BOX), create_annotated_record(b"P5 1 1 255\n\x0a")],
    )
    assert "--resize" in dbtool.expect_error("mean", "mixed", "mean")
    assert dbtool("mean", "mixed", "mean", "--resize", "4x3", "--json").json()["mean_values"] == [35, 20, 5]
    write_lmdb(tmp_path / "cut", map(create_encoded_record, [gray, gray[:-1]]))
    assert "record 1: the PPM file is truncated" in dbtool.expect_error("mean", "cut", "mean")


@pytest.mark.parametrize("imported", [False, True])
def test_lint_reports_exactly_the_injected_defects(dbtool: Program, tmp_path: Path, imported: bool) -> None:
    images = [create_noise_ppm(40 + seed % 3, 40, seed) for seed in range(30)]
    records = [create_annotated_record(image, LARGE_BOX) for image in images] + [
        create_annotated_record(images[3], LARGE_BOX),  # 30
        create_annotated_record(images[4], (1, 0.2, 0.2, 0.9, 0.9)),
        create_annotated_record(create_noise_ppm(40, 40, 32)),
        create_annotated_record(
            create_noise_ppm(40, 40, 33), (1, 0.5, 0.5, 0.575, 0.9), (1, 0.1, 0.1, 0.2, 0.2)
        ),
        create_annotated_record(
            create_noise_ppm(40, 40, 34), LARGE_BOX, (1, 0.1, 0.1, 0.5, 0.9), (2, 0.11, 0.1, 0.9, 0.9)
        ),
        create_annotated_record(create_noise_ppm(200, 40, 35), LARGE_BOX),
        create_annotated_record(create_noise_ppm(8, 8, 36), LARGE_BOX),
    ]
    write_lmdb(tmp_path / "db", records)
    write_lmdb(
        tmp_path / "other",
        map(create_encoded_record, [create_noise_ppm(40, 40, 99), images[7], images[3], images[7]]),
    )
    store = "store" if imported else "db"
    if imported:
        dbtool("import", "db", store, "--shard-size", "64kB")
    from_index = {
        "rare_classes": [2],
        "odd_sizes": [35, 36],
        "tiny_boxes": [33],
        "repeated_boxes": [34],
        "no_boxes": [32],
    }
    from_images = {"duplicate_images": [30, 31], "conflicting_duplicates": [31]}
    assert run_lint(dbtool, store, "other") == from_index | from_images | {"leaked_images": [3, 7, 30]}
    assert run_lint(dbtool, store, "--quick") == (from_index if imported else from_index | from_images)
    assert "record 31 (a.ppm): same image as record 4" in dbtool("lint", store, "--strict", status=1).stdout


def test_lint_reports_defects_possible_only_in_bare_databases(dbtool: Program, tmp_path: Path) -> None:
    boxes = [(1, 0.5, 0.5, 0.4, 0.9), (1, 0.5, 0.5, 1.5, 0.9), (1, float("nan"), 0, 1, 1), (0, 0, 0, 1, 1)]
    records = [create_annotated_record(create_noise_ppm(40, 40, seed), box) for seed, box in enumerate(boxes)]
    write_lmdb(
        tmp_path / "db", [*records, create_annotated_record(b"not an image", LARGE_BOX)], name=b"\x1b[2J\xff"
    )
    assert run_lint(dbtool, "db") == {"bad_boxes": [0, 1, 2], "bad_labels": [0], "unreadable_images": [4]}
    assert "record 4 (\\x1b[2J\\xff)" in dbtool("lint", "db").stdout


def test_lint_compares_classes(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    dbtool("import", tiny_idx, "clean")
    assert "Nothing looks wrong" in dbtool("lint", "clean/test", "clean/train", "--strict").stdout
    Samples(8, generate_stripes(23, seed=2).images, [0] * 22 + [2]).write_idx(tmp_path / "skewed")
    (tmp_path / "names.txt").write_text("0\ncat\n2\n")
    dbtool("import", "skewed", "store", "--labels", "names.txt")
    assert run_lint(dbtool, "store", "clean/train") == {
        "different_classes": [1],
        "empty_classes": [1],
        "rare_classes": [2],
    }
