"""Threads change no result. `make test-threads` runs these under ThreadSanitizer, whose reports fail them."""

from pathlib import Path

from detection_fixtures import DETECTIONS, DETECTOR, EVALUATION, import_scenes
from import_inputs import read_files, write_voc
from pages import read_page_data
from programs import Program
from training_fixtures import Project


def test_import_and_inspection_are_independent_of_thread_count(dbtool: Program, tmp_path: Path) -> None:
    source = write_voc(tmp_path / "voc", 150, side=16, bad=(3, 90))
    for threads in (1, 4):
        options = ("--skip-bad", "--encode", "jpg", "--shard-size", "64KiB", "--threads", threads)
        dbtool("import", source, f"by{threads}", *options)
    assert read_files(tmp_path / "by1") == read_files(tmp_path / "by4")
    assert "2 errors" in dbtool.expect_error("import", source, "refused", "--threads", 4)
    dbtool("export", "by4", "bare", "--format", "leveldb")
    dbtool("import", "bare", "again", "--threads", 4)
    assert dbtool("verify", "by4", "--deep", "--json").json()["records"] == 148
    assert dbtool("mean", "by4", "mean").stdout == dbtool("mean", "bare", "mean").stdout
    diagnostics = dbtool("lint", "by4", "again", "--json").json()["findings"]
    assert [(entry["kind"], entry["count"]) for entry in diagnostics] == [("leaked_images", 148)]
    dbtool("browse", "by4", "page.html", "--pictures", 20)
    page = read_page_data(tmp_path / "page.html")
    assert [entry["records"] for entry in page["classes"]] == [148]
    assert len({card["record"] for card in page["cards"]}) == 20


def test_multithreaded_detector_training_is_deterministic(project: Project) -> None:
    import_scenes(project, "boxes", ["red", "green"])
    project.write_file("net.prototxt", DETECTOR + DETECTIONS + EVALUATION)
    for out in ("first", "second"):
        project.run_solver(
            "--threads", 3, "--out", out, max_iter=10, base_lr=0.001, test_iter=2, test_interval=5
        )
    assert project.read_file("first/tiny_iter_10.caffemodel") == project.read_file(
        "second/tiny_iter_10.caffemodel"
    )
