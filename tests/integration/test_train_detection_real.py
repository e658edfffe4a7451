"""Third-party detectors run unmodified, and give the numbers recorded from OpenCV 4.5.1 and pycocotools."""

import json
import shutil
from pathlib import Path

import pytest
from programs import SANITIZED, Program
from test_formats_real import extract_archive
from training_fixtures import parse_logged_values

# Score and corners.
OPENCV_FACES = [
    [0.98515, 0.62912, 0.33840, 0.68722, 0.45847],
    [0.95882, 0.35066, 0.35852, 0.40857, 0.48248],
    [0.65347, 0.84209, 0.25515, 0.87377, 0.30452],
    [0.63575, 0.04856, 0.34389, 0.11694, 0.48652],
    [0.59879, 0.73357, 0.34677, 0.80104, 0.49045],
]


def test_face_detections_match_opencv(train: Program, dbtool: Program, real_data: Path) -> None:
    extract_archive(real_data / "voc100.tar.gz", train.directory)
    (train.directory / "photos/people").mkdir(parents=True)
    shutil.copy(train.directory / "voc100/images/2007_001284.jpg", train.directory / "photos/people")
    dbtool("import", "photos", "small", "--format", "folders", "--resize", "320x240")
    dbtool("get", "small", 0, "lossless.png")
    net = real_data / "weights/yufacedetectnet-open-v1"
    files = ["--model", f"{net}.prototxt", "--weights", f"{net}.caffemodel"]
    [prediction] = train("predict", *files, "lossless.png", "--threshold", 0.3, "--json").json()
    detections = [
        [box[name] for name in ("score", "xmin", "ymin", "xmax", "ymax")] for box in prediction["boxes"]
    ]
    assert detections == [pytest.approx(face, abs=1e-4) for face in OPENCV_FACES]


def test_coco_ap_matches_pycocotools(train: Program, dbtool: Program, real_data: Path) -> None:
    extract_archive(real_data / "voc100.tar.gz", train.directory)
    dbtool("import", "voc100/gts/coco_format_v1", "truth", "--images", "voc100/images")
    document = json.loads((train.directory / "voc100/dets/coco_format/coco_dets.json").read_text())
    files = {image["id"]: image["file_name"] for image in document["images"]}
    names = {category["id"]: category["name"] for category in document["categories"]}
    detections = [
        entry | {"image_id": files[entry["image_id"]], "category_id": names[entry["category_id"]]}
        for entry in document["annotations"]
    ]
    (train.directory / "found.json").write_text(json.dumps(detections))
    scores = train("score", "truth", "found.json", "--ap", "coco", "--json").json()
    expected = {"mAP": 0.3469582, "AP50": 0.6100297, "AP75": 0.3537145}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.skipif(SANITIZED, reason="real nets take minutes under the sanitizers")
def test_mobilenet_ssd_runs_unedited_on_caffe_ssds_databases(train: Program, real_data: Path) -> None:
    extract_archive(real_data / "databases/ssd-lmdb.tar.gz", train.directory)
    nets, databases = real_data / "nets/mobilenet-ssd", "ssd-lmdb/lmdb/testLabelImgs"
    result = train(
        *(
            "--solver",
            nets / "voc/solver.prototxt",
            "--max-iter",
            1,
            "--batch-size",
            1,
            "--out",
            "run",
            "--json",
        ),
        *("--train-data", f"{databases}_trainval_lmdb", "--test-data", f"{databases}_test_lmdb"),
    )
    # Untrained scores cost about ln 21 for each positive and each of its three negatives, or more.
    assert 10 < parse_logged_values(result.stderr, "loss")[0] < 100
    assert len(result.json()["tests"][0]["classes"]) == 20
    common = [
        "--weights",
        result.json()["weights"],
        "ssd-lmdb/JPEGImages/000012.jpg",
        "--threshold",
        0,
        "--json",
    ]
    plain, merged = (
        [box["score"] for box in train("predict", "--model", nets / net, *common).json()[0]["boxes"][:10]]
        for net in ("deploy.prototxt", "voc/MobileNetSSD_deploy.prototxt")
    )
    assert len(plain) == 10
    assert merged == pytest.approx(plain, abs=1e-3)
    assert "--model FILE" in train.expect_error("--solver", nets / "solver_test.prototxt")
