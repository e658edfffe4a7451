"""Training keeps metrics.csv and report.html accurate and complete, and their errors never end a run."""

import csv
import json
import os
import re
import signal
import time
from pathlib import Path
from typing import Any

import pytest
import test_sequences as sequences
from detection_fixtures import ADAM, DETECTIONS, DETECTOR, EVALUATION, import_scenes
from layouts import write_files
from pages import INJECTION_TEXT, evaluate_in_browser, read_page_data
from programs import RUNNER, TIMEOUT_SECONDS, wait_for_exit
from ranks import SINGLE_RANK, Job, parametrize_jobs
from synthetic import generate_stripes
from test_gpu import run_on_gpu as solve_on_gpu
from training_fixtures import LINEAR_NET, NET, Project, parse_logged_values

TEST_FIELDS: dict[str, Any] = {"test_interval": 5, "test_iter": 100}
LOSS_ONLY = """
layer { name: "noise" type: "DummyData" top: "data" top: "target"
        dummy_data_param { shape { dim: [2, 3] } shape { dim: [2, 1] } data_filler { type: "gaussian" } } }
layer { name: "fit" type: "InnerProduct" bottom: "data" top: "fit" inner_product_param { num_output: 1 } }
layer { name: "loss" type: "EuclideanLoss" bottom: "fit" bottom: "target" top: "loss" }
"""
PROBE = """
const plot = document.querySelector(".plot");
const getLineBoxes = () => queryAll("polyline", plot).map((line) => line.getBBox());
const getLegend = () => plot.nextSibling.textContent, rect = plot.getBoundingClientRect();
const observed = { title: document.title, state: getTexts("#state")[0], headings: getTexts("h2") };
observed.legend = getLegend();
observed.spans = getLineBoxes().map((line) => line.width / rect.width);
plot.dispatchEvent(new PointerEvent("pointermove", { clientX: rect.left }));
observed.pointed = getLegend();
plot.parentNode.querySelector("input").click();
observed.broken = queryAll("svg").some((chart) => /NaN|Infinity/.test(chart.outerHTML));
observed.matrix = queryAll(".matrix tbody tr")
  .map((row) => [...row.children].map((cell) => cell.textContent));
observed.rows = getTexts(".row");
observed.streams = getTexts(".stream");
observed.imageWidths = [...document.images].map((image) => image.naturalWidth);
const kinds = [".truth", ".box:not(.truth)"];
observed.scenes = queryAll(".scenes figure").map((scene) => kinds.map((kind) => getBoxCorners(scene, kind)));
return observed;
"""


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_column(path: Path, name: str) -> dict[int, float]:
    return {int(row["iteration"]): float(row[name]) for row in read_csv(path) if row[name]}


def read_rows_without_timing(path: Path) -> list[dict[str, str]]:
    return [{name: cell for name, cell in row.items() if "second" not in name} for row in read_csv(path)]


def read_classifier_data(directory: Path) -> Any:
    return read_page_data(directory / "report.html")["tests"][0]["classifier"]


def test_report_matches_the_log_and_does_not_affect_training(project: Project) -> None:
    result = project.run_solver("--out", "run", "--json", lr_policy='"poly"', power=1, **TEST_FIELDS)
    run = project.directory / "run"
    for name in ("loss", "lr"):
        assert read_column(run / "metrics.csv", name) == parse_logged_values(result.stderr, name)
    tests = [float(value) for value in re.findall(r"Test net output #0: accuracy = (\S+)", result.stderr)]
    assert read_column(run / "metrics.csv", "test_accuracy") == dict(zip(range(0, 21, 5), tests, strict=True))
    assert read_column(run / "metrics.csv", "epoch")[20] == 1.6
    rates = read_column(run / "metrics.csv", "images_per_second")
    assert list(rates) == list(range(1, 21))
    # At any speed, the 20 steps of 8 images are a part of the run. The table rounds its seconds.
    assert (
        0 < sum(8 / rate for rate in rates.values()) <= read_column(run / "metrics.csv", "seconds")[20] + 0.01
    )
    assert re.search(r"Training: 160 images in .*, \d+ images/s", result.stderr)
    assert not project.list_files("run/.*")

    classifier_data = read_classifier_data(run)
    rows, labels = classifier_data["matrix"]["rows"], generate_stripes(30, seed=1).labels
    assert [sum(row) for row in rows] == [list(labels).count(label) for label in range(4)]
    assert sum(rows[i][i] for i in range(4)) / 30 == pytest.approx(tests[-1], abs=1e-5)
    assert [int(entry["truth"]) for entry in classifier_data["samples"]] == [
        labels[entry["image"]["record"]] for entry in classifier_data["samples"]
    ]
    assert len(classifier_data["samples"]) == 12
    assert not re.search(
        r"https?://(?!www.w3.org/2000/svg)|<link|src=", (run / "report.html").read_text("utf-8")
    )

    before = project.list_files("*")
    without_output = project.run_solver(
        lr_policy='"poly"', power=1, snapshot_prefix=None, snapshot_after_train="false", **TEST_FIELDS
    )
    assert parse_logged_values(without_output.stderr, "loss") == parse_logged_values(result.stderr, "loss")
    assert project.list_files("*") == before


@parametrize_jobs([3], [2])
def test_predictions_are_gathered_from_all_ranks(project: Project, job: Job) -> None:
    project.write_file("net.prototxt", LINEAR_NET)
    project.write_solver(base_lr=0, max_iter=2, **TEST_FIELDS)
    for each_job in (SINGLE_RANK, job):
        each_job.run_solver(project)
    single_rank = read_classifier_data(project.directory / str(SINGLE_RANK))
    assert single_rank["mistakes"]
    assert read_classifier_data(project.directory / str(job)) == single_rank
    assert project.list_files(f"{job}/*.csv") == ["metrics.csv"]


def test_every_backend_makes_the_same_predictions(project: Project) -> None:
    project.write_file("net.prototxt", LINEAR_NET)
    project.run_solver("--out", "cpu", base_lr=0, max_iter=1, **TEST_FIELDS)
    project.train("--solver", "solver.prototxt", "--out", "ref", "--backend", "ref")
    solve_on_gpu(project, "--out", "gpu", "--precision", "fp32")
    cpu, ref, gpu = (
        read_classifier_data(project.directory / name)["matrix"] for name in ("cpu", "ref", "gpu")
    )
    assert cpu == ref == gpu


@pytest.mark.parametrize("spreadsheet", [False, True])
def test_resume_gives_the_rows_of_an_uninterrupted_run(project: Project, spreadsheet: bool) -> None:
    project.run_solver(snapshot=10, **TEST_FIELDS)
    path = project.directory / "tiny_report/metrics.csv"
    uninterrupted = read_rows_without_timing(path)
    if spreadsheet:
        header, *rows = path.read_text().replace(",", ";").replace(".", ",").splitlines()
        quoted = ";".join(f'"{name}"' for name in [*header.split(";"), "my notes"])
        path.write_bytes("\r\n".join(["\ufeff" + quoted, *reversed(rows), ";;;"]).encode())
    earlier = path.read_bytes()
    project.run_solver("--snapshot", "tiny_iter_10.solverstate", **TEST_FIELDS)
    assert read_rows_without_timing(path) == uninterrupted
    seconds = list(read_column(path, "seconds").values())
    assert seconds == sorted(seconds)
    assert project.read_file("tiny_report/metrics-old-1.csv") == earlier

    project.run_solver("--snapshot", "tiny_iter_20.solverstate", max_iter=25, **TEST_FIELDS)
    assert project.list_files("tiny_report/*.csv") == ["metrics-old-1.csv", "metrics.csv"]
    project.run_solver("--snapshot", "tiny_iter_25.solverstate", "--out", "moved", max_iter=30, **TEST_FIELDS)
    assert [int(row["iteration"]) for row in read_csv(project.directory / "moved/metrics.csv")] == list(
        range(31)
    )


def test_accidental_restart_preserves_the_curves(project: Project) -> None:
    project.run_solver(max_iter=200)
    path = project.directory / "tiny_report/metrics.csv"
    losses = read_column(path, "loss")
    project.run_solver("--seed", 2, max_iter=3)
    project.run_solver("--snapshot", "tiny_iter_200.solverstate", max_iter=201)
    assert losses.items() < read_column(path, "loss").items()
    assert len(read_csv(path.with_name("metrics-old-2.csv"))) == 4


def test_existing_files_are_backed_up(project: Project) -> None:
    write_files(project.directory / "run", {"report.html": "mine", "metrics.csv": "also mine"})
    for steps in (3, 4):
        project.run_solver("--out", "run", max_iter=steps)
    assert (project.read_file("run/report-old-1.html"), project.read_file("run/metrics-old-1.csv")) == (
        b"mine",
        b"also mine",
    )
    assert [
        len(read_csv(project.directory / "run" / name)) for name in ("metrics-old-2.csv", "metrics.csv")
    ] == [
        4,
        5,
    ]
    project.write_file("run/metrics.csv", "not, a table")
    assert (
        "curves restart"
        in project.run_solver("--out", "run", "--snapshot", "run/tiny_iter_4.solverstate").stderr
    )
    assert project.read_file("run/metrics-old-3.csv") == b"not, a table"


def test_report_write_errors_do_not_end_training(project: Project) -> None:
    for name in ("metrics.csv", "report.html"):
        (project.directory / "run" / name).mkdir(parents=True)
    log = project.run_solver("--out", "run", snapshot=5).stderr
    assert log.count("Training goes on, and tries") <= 2
    assert "metrics-new-1.csv instead" in log
    assert len(read_csv(project.directory / "run/metrics-new-1.csv")) == 21
    assert read_page_data(project.directory / "run/report-new-1.html")["state"] == "Finished"
    project.write_file("tiny_report", "a file, where the directory would be")
    assert "Warning: tiny_report" in project.run_solver().stderr


@pytest.mark.skipif(bool(RUNNER), reason="needs a signal")
def test_live_report_is_locked_and_records_an_interruption(project: Project) -> None:
    solver = project.write_solver(max_iter=10**9, display=None, test_interval=10**9, test_iter=1)
    process = project.train.start("--solver", solver, "--out", "run", "--threads", 1)
    page, deadline = project.directory / "run/report.html", time.monotonic() + TIMEOUT_SECONDS
    try:
        while not page.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        assert read_page_data(page)["state"] == "Training"
        project.run_solver("--out", "run", snapshot_prefix='"other"')
    finally:
        process.send_signal(signal.SIGINT)
        wait_for_exit(process, 1)
    assert len(read_csv(project.directory / "run/other_report/metrics.csv")) == 21
    data = read_page_data(page)
    assert (data["state"], "resume with" in data["reason"]) == ("Stopped", True)
    assert list(read_column(page.with_name("metrics.csv"), "loss")) == list(range(0, data["iteration"], 100))


@pytest.mark.skipif(bool(RUNNER), reason="needs a terminal and a signal")
def test_terminal_shows_a_progress_bar_with_throughput_and_eta(project: Project) -> None:
    master_fd, slave_fd = os.openpty()
    process = project.train.start(
        "--solver", project.write_solver(max_iter=10**6, display=None), stderr=slave_fd
    )
    os.close(slave_fd)
    with open(master_fd, "rb", buffering=0) as terminal:
        displayed = b""
        try:
            while b" left" not in displayed:
                displayed += terminal.read(4096)
        finally:
            process.send_signal(signal.SIGINT)
            wait_for_exit(process, 1)
    assert re.search(rb"Training: \[[# ]{20}\] \d+%, \d+ images/s, .+ left", displayed)


def test_a_long_run_with_only_a_loss_makes_a_small_page(project: Project) -> None:
    project.write_file("net.prototxt", LOSS_ONLY)
    project.run_solver("--out", "run", "--threads", 1, max_iter=3000, display=2)
    assert (project.directory / "run/report.html").stat().st_size < 60_000
    loss = read_page_data(project.directory / "run/report.html")["curves"][1]["points"]
    assert 250 < len(loss) <= 501
    assert loss[-1][0] == 3000
    peak = max(read_column(project.directory / "run/metrics.csv", "loss").values())
    assert max(point[3] for point in loss) == pytest.approx(peak, rel=1e-4)
    observed = evaluate_in_browser(project.directory / "run/report.html", PROBE)
    assert (observed["headings"], observed["broken"]) == (["Loss", "Learning rate"], False)


def test_divergence_is_reported(project: Project) -> None:
    project.write_file("net.prototxt", LOSS_ONLY)
    message = project.expect_solver_error("--out", "run", base_lr=1e12)
    data = read_page_data(project.directory / "run/report.html")
    assert (data["state"], data["reason"].split()) == ("Stopped", message.split())


def test_large_confusion_matrix_shows_the_most_confused_classes(project: Project) -> None:
    project.write_file("net.prototxt", LINEAR_NET.replace("num_output: 4", "num_output: 5000"))
    project.run_solver("--out", "run", base_lr=0, max_iter=1, **TEST_FIELDS)
    matrix = read_classifier_data(project.directory / "run")["matrix"]
    assert (matrix["classes"], matrix["total"], sum(map(sum, matrix["rows"]))) == (5000, 30, 30)
    assert matrix["names"][:4] == list("0123")
    assert len(matrix["rows"][0]) == len(matrix["names"]) + 1 <= 25
    assert (project.directory / "run/report.html").stat().st_size < 60_000


def test_classifier_report_escapes_user_text(project: Project) -> None:
    names = ["=cat", INJECTION_TEXT, "c", "d"]
    (project.directory / "names.txt").write_text("\n".join(names), encoding="utf-8")
    project.dbtool("import", "idx", "store", "--labels", "names.txt", "--overwrite")
    output = json.dumps('=1+1,"<b>;=2\n')
    net = f"name: {json.dumps(INJECTION_TEXT[:-1])}\n" + NET.replace('top: "accuracy"', f"top: {output}")
    project.write_file("net.prototxt", net)
    project.run_solver("--out", "run", **TEST_FIELDS)
    project.run_solver(
        "--out", "run", "--snapshot", "run/tiny_iter_20.solverstate", max_iter=21, **TEST_FIELDS
    )
    run = project.directory / "run"
    assert list(read_column(run / "metrics.csv", 'test_=1+1,"<b>_=2_')) == [0, 5, 10, 15, 20, 21]

    classifier_data, observed = read_classifier_data(run), evaluate_in_browser(run / "report.html", PROBE)
    assert (observed["title"], observed["state"]) == (f"{INJECTION_TEXT[:-1]}: training report", "Finished")
    assert observed["headings"][:5] == [
        "Loss",
        "Accuracy",
        "Learning rate",
        "Confusion matrix",
        "Sample predictions",
    ]
    assert [row[0] for row in observed["matrix"]] == names
    assert [[int(cell or 0) for cell in row[1:5]] for row in observed["matrix"]] == classifier_data["matrix"][
        "rows"
    ]
    assert observed["imageWidths"] == [8] * (12 + len(classifier_data["mistakes"]))
    assert (len(observed["spans"]), min(observed["spans"]) > 0.8, observed["broken"]) == (2, True, False)
    losses = read_column(run / "metrics.csv", "loss")
    displayed = [
        float(re.findall(r"train ([\d.e-]+?)(?:test| at 0)", observed[key])[0])
        for key in ("pointed", "legend")
    ]
    assert displayed == pytest.approx([losses[0], losses[21]], rel=1e-3)


def test_a_detector_shows_its_precision_and_its_boxes(project: Project) -> None:
    import_scenes(project, "boxes", ["red", INJECTION_TEXT])
    project.write_file("net.prototxt", DETECTOR + DETECTIONS + EVALUATION)
    project.run_solver("--out", "run", test_interval=75, test_iter=5, **ADAM)
    run = project.directory / "run"
    detector = read_page_data(run / "report.html")["tests"][0]["detector"]
    mean = sum(row["ap"] for row in detector["precisions"]) / 2
    assert 0.8 < mean == pytest.approx(read_column(run / "metrics.csv", "test_eval")[150], abs=1e-4)

    observed = evaluate_in_browser(run / "report.html", PROBE)
    assert observed["headings"][:4] == ["Loss", "mAP", "Learning rate", "Average precision by class"]
    assert sum(row.startswith(INJECTION_TEXT) for row in observed["rows"]) == 1
    records = project.dbtool("ls", "boxes", "--json").json()[::2]
    for record, (truth, detections) in zip(records, observed["scenes"], strict=True):
        corners = [record["boxes"][0][name] for name in ("xmin", "ymin", "xmax", "ymax")]
        assert truth == [pytest.approx(corners, abs=0.01)]
        assert pytest.approx(corners, abs=0.15) in detections


def test_sequences_show_their_tokens(project: Project) -> None:
    lines = sequences.generate_lines(12)
    project.dbtool(
        "import", project.write_file("text.txt", sequences.format_lines(lines)), "text", "--format", "words"
    )
    project.write_file("net.prototxt", sequences.NET.replace('"store"', '"text"'))
    assert "tokens/s" in project.run_solver("--out", "run", max_iter=2, **TEST_FIELDS).stderr
    run = project.directory / "run"
    assert read_classifier_data(run)["matrix"]["total"] == sum(len(line) + 1 for line in lines)
    assert read_column(run / "metrics.csv", "tokens_per_second")
    streams = evaluate_in_browser(run / "report.html", PROBE)["streams"]
    assert [len(stream.split()) for stream in streams] == [7] * 4
    assert streams[0].split() == [token for line in lines for token in (*line, "<eos>")][:7]
