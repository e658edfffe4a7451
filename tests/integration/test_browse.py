"""A browse page is self-contained, shows rare classes, and escapes user-supplied text."""

import base64
import re
from pathlib import Path

import pytest
from inspect_fixtures import (
    create_annotated_record,
    create_encoded_record,
    create_noise_ppm,
    decode_png_rows,
    write_lmdb,
)
from pages import INJECTION_TEXT, evaluate_in_browser, read_page_data
from programs import Program
from synthetic import Samples, generate_stripes

# Selects each filter option, and records the visible figures.
PROBE = """
const observed = { title: document.title, views: {}, images: document.images.length };
const filter = document.getElementById("filter");
for (const option of filter.options) {
  filter.value = option.value;
  filter.dispatchEvent(new Event("change"));
  window.dispatchEvent(new Event("hashchange"));
  observed.views[option.text] = queryAll("figure").filter((figure) => figure.offsetHeight).map((figure) => ({
    caption: figure.querySelector("figcaption").textContent,
    width: figure.querySelector("img").naturalWidth,
    boxes: getBoxCorners(figure, ".box:not(.other)"),
  }));
}
return observed;
"""


def test_sample_includes_rare_classes_and_lint_diagnostics(dbtool: Program, tmp_path: Path) -> None:
    images, labels = generate_stripes(5000).images, [number % 2 for number in range(5000)]
    images[4000], labels[1234], labels[4321] = images[10], 2, 3
    Samples(8, images, labels).write_idx(tmp_path / "idx")
    dbtool("import", "idx", "store")
    for name in ("first.html", "second.html"):
        dbtool("browse", "store", name, "--pictures", 10)
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    data = read_page_data(tmp_path / "first.html")
    sampled_records = {card["record"] for card in data["cards"]}
    assert len(sampled_records) == 10
    assert sampled_records >= {10, 4000, 1234, 4321}
    assert [entry["records"] for entry in data["classes"]] == [2499, 2499, 1, 1]
    assert not re.search(r"https?:|<link|src=", (tmp_path / "first.html").read_text())


def test_small_thumbnails_are_lossless_and_decode_errors_are_reported(
    dbtool: Program, tmp_path: Path
) -> None:
    write_lmdb(
        tmp_path / "db",
        map(create_encoded_record, [create_noise_ppm(5, 4, 0), create_noise_ppm(5, 4, 1)[:-1]]),
    )
    dbtool("browse", "db", "page.html")
    good, bad = read_page_data(tmp_path / "page.html")["cards"]
    png = base64.b64decode(good["thumbnail"].removeprefix("data:image/png;base64,"), validate=True)
    assert b"".join(decode_png_rows(png)) == create_noise_ppm(5, 4, 0)[-60:]
    assert "truncated" in bad["error"]


def test_page_renders_and_filters_in_a_browser(dbtool: Program, tmp_path: Path) -> None:
    first, second = (0.1, 0.2, 0.5, 0.9), (0.5, 0.25, 1.0, 0.75)
    records = [
        create_annotated_record(create_noise_ppm(80, 60, 0), (1, *first)),
        create_annotated_record(create_noise_ppm(300, 768, 1), (1, *first), (2, *second)),
        create_annotated_record(create_noise_ppm(60, 60, 2)),
    ]
    write_lmdb(tmp_path / "db", records, name=INJECTION_TEXT.encode())
    (tmp_path / "names.txt").write_text(f"background\ncat\n{INJECTION_TEXT}\n", encoding="utf-8")
    dbtool("import", "db", "store", "--labels", "names.txt")
    dbtool("browse", "store", "page.html")
    assert read_page_data(tmp_path / "page.html")["classes"][1]["name"] == INJECTION_TEXT

    observed = evaluate_in_browser(tmp_path / "page.html", PROBE)
    assert (observed["title"], observed["images"]) == ("store", 3)
    widths = {name: [card["width"] for card in cards] for name, cards in observed["views"].items()}
    assert widths["everything"] == [80, 150, 60]
    assert (widths["cat"], widths[INJECTION_TEXT], widths["Images without boxes"]) == ([80, 150], [150], [60])
    (card,) = observed["views"][INJECTION_TEXT]
    assert card["boxes"] == [pytest.approx(second, abs=0.01)]
    assert card["caption"].endswith(INJECTION_TEXT)
