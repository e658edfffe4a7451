"""A detector trains, is scored and predicts, and its scores match the benchmarks' reference code."""

import json
import random
import struct
from typing import Any

import pytest
from detection_fixtures import ADAM, CLASS_NAMES, DETECTIONS, DETECTOR, EVALUATION, import_scenes, write_coco
from programs import Program
from training_fixtures import Project, parse_logged_values

WEIGHTS = "tiny_iter_150.caffemodel"


@pytest.fixture
def scenes(train: Program, dbtool: Program) -> Project:
    project = Project(train, dbtool)
    project.write_file("net.prototxt", DETECTOR + DETECTIONS + EVALUATION)
    import_scenes(project, "boxes", CLASS_NAMES[:2])
    return project


def run_predict(project: Project, net: str, *args: object) -> Any:
    model = project.write_file("predict.prototxt", net)
    return project.train("predict", "--model", model, "--weights", WEIGHTS, "--json", *args).json()


def test_all_detector_scoring_methods_agree(scenes: Project) -> None:
    solved = scenes.run_solver(
        "--json", test_iter=5, ap_version='"MaxIntegral"', show_per_class_result=True, **ADAM
    )
    [trained] = solved.json()["tests"]
    assert (trained["protocol"], [row["name"] for row in trained["classes"]]) == ("VOC12", CLASS_NAMES[:2])
    assert trained["mAP"] > 0.9
    assert "class2: " in solved.stderr
    assert "overlap one of the 16 priors" in solved.stderr
    assert scenes.score_weights(WEIGHTS, "--ap", "voc12")["mAP"] == trained["mAP"]

    tested = scenes.score_weights(
        WEIGHTS, "--ap", "coco", "--coco-results", "found.json", "--voc-results", "voc"
    )
    assert 0.3 < tested["mAP"] < 1
    assert (
        scenes.train("score", "boxes", "found.json", "--ap", "coco", "--json").json()["mAP"] == tested["mAP"]
    )
    assert scenes.score_weights(WEIGHTS, "--ap", "coco", "--batch-size", 1)["mAP"] == pytest.approx(
        tested["mAP"]
    )

    best = next(entry for entry in json.loads(scenes.read_file("found.json")) if entry["category_id"] == 20)
    image, *numbers = scenes.read_file("voc/comp4_det_test_green.txt").decode().splitlines()[0].split()
    x, y, width, height = best["bbox"]
    assert image == f"{best['image_id']:02}"
    assert list(map(float, numbers)) == pytest.approx([best["score"], x, y, x + width, y + height], abs=0.01)


def test_every_net_variant_predicts_the_test_detections(scenes: Project) -> None:
    scenes.run_solver(**ADAM)
    scenes.score_weights(WEIGHTS, "--coco-results", "found.json")
    expected = max(
        (entry for entry in json.loads(scenes.read_file("found.json")) if entry["image_id"] == 3),
        key=lambda entry: entry["score"],
    )
    body = DETECTOR[DETECTOR.index('layer { name: "conv"') : DETECTOR.index('layer { name: "loss"')]
    deploy = 'input: "data" input_shape { dim: [10, 3, 32, 32] }' + body + DETECTIONS
    batch_norm_layers = deploy[deploy.index('layer { name: "norm"') : deploy.index('layer { name: "relu"')]
    merged = deploy.replace(batch_norm_layers, "").replace("bias_term: false", "")
    for net in (DETECTOR, DETECTOR + DETECTIONS + EVALUATION, deploy, merged):
        predictions = run_predict(scenes, net, "boxes-source", "--threshold", 0.1)
        assert len(predictions) == 24
        box, width, height = predictions[3]["boxes"][0], predictions[3]["width"], predictions[3]["height"]
        assert box["name"] == CLASS_NAMES[expected["category_id"] // 10 - 1]
        assert box["score"] == pytest.approx(expected["score"], abs=1e-4)
        bbox = [box["xmin"] * width, box["ymin"] * height]
        bbox += [box["xmax"] * width - bbox[0], box["ymax"] * height - bbox[1]]
        assert bbox == pytest.approx(expected["bbox"], abs=0.01)

    for _ in range(2):  # The second run must not read the first run's output images.
        run_predict(scenes, DETECTOR, "boxes-source", "--out", "boxes-source")
    assert scenes.list_files("boxes-source/*.png") == [f"{i:02}.predicted.png" for i in range(24)]
    assert b"boxes" not in scenes.read_file(WEIGHTS)


def test_predict_uses_the_test_net_resize_param(scenes: Project) -> None:
    scenes.run_solver(**ADAM)
    net = (DETECTOR + DETECTIONS).replace("width: 32 } } }", "width: 40 interp_mode: AREA } } }")
    scenes.write_file("net.prototxt", net)
    scenes.score_weights(WEIGHTS, "--coco-results", "found.json")
    best = max(
        entry["score"] for entry in json.loads(scenes.read_file("found.json")) if entry["image_id"] == 3
    )
    [prediction] = run_predict(scenes, net, "boxes-source/03.ppm", "--threshold", 0)
    assert prediction["boxes"][0]["score"] == pytest.approx(best, abs=1e-6)


def test_warning_is_logged_once_with_a_partial_last_batch(scenes: Project) -> None:
    save_output_param = 'detection_output_param { save_output_param { output_directory: "out" }'
    scenes.write_file(
        "net.prototxt",
        DETECTOR + DETECTIONS.replace("detection_output_param {", save_output_param) + EVALUATION,
    )
    scenes.run_solver(max_iter=1)
    options = ["--model", "net.prototxt", "--weights", "tiny_iter_1.caffemodel", "--batch-size", 7]
    assert scenes.train("test", *options).stderr.count("save_output_param has no effect") == 1


def test_a_detector_resumes_exactly(scenes: Project) -> None:
    fields = ADAM | {"max_iter": 12, "snapshot": 5, "warmup_iter": 8, "lr_policy": '"cosine"'}
    files = ["tiny_iter_12.caffemodel", "tiny_iter_12.solverstate"]
    scenes.run_solver(**fields)
    expected = [scenes.read_file(name) for name in files]
    for name in files:
        (scenes.directory / name).unlink()
    scenes.run_solver("--snapshot", "tiny_iter_5.solverstate", **fields)
    assert [scenes.read_file(name) for name in files] == expected
    other = fields | {"type": '"AdaDelta"'}
    assert "of type Adam" in scenes.expect_solver_error("--snapshot", "tiny_iter_5.solverstate", **other)


def test_whole_batches_without_objects_train_and_test(scenes: Project) -> None:
    import_scenes(scenes, "sparse", CLASS_NAMES[:2], every=12)
    data = ["--train-data", "sparse", "--test-data", "sparse", "--batch-size", 4, "--no-shuffle", "--json"]
    result = scenes.run_solver(*data, max_iter=6)
    assert [loss > 0 for loss in parse_logged_values(result.stderr, "loss").values()] == [
        i % 3 == 0 for i in range(7)
    ]
    assert sum(row["objects"] for row in result.json()["tests"][0]["classes"]) == 2


def test_class_count_mismatch_is_reported_and_heads_are_resized(scenes: Project) -> None:
    scenes.run_solver(**ADAM)
    import_scenes(scenes, "more", CLASS_NAMES)
    fine_tune_options = ["--train-data", "more", "--weights", WEIGHTS, "--out", "tuned"]
    message = scenes.expect_solver_error(*fine_tune_options, **ADAM)
    for expected_error in (
        "--num-classes auto",
        "'conf': num_output 3 -> 4",
        "'loss': num_classes 3 -> 4",
        "'rows'",
    ):
        assert expected_error in message
    log = scenes.run_solver(*fine_tune_options, "--num-classes", "auto", **ADAM).stderr
    assert "(4): conv, norm, scale, loc\n" in log
    assert "(1): conf\n" in log

    scores = scenes.score_weights(f"tuned/{WEIGHTS}", "--test-data", "more")
    assert [row["name"] for row in scores["classes"]] == CLASS_NAMES
    assert scores["mAP"] > 0.8
    model = ["--model", "net.prototxt", "--weights", f"tuned/{WEIGHTS}"]
    assert "\tblue\t" in scenes.train("predict", *model, "more-source").stdout
    import_scenes(scenes, "swapped", ["green", "red"])
    assert "label 1 is 'red'" in scenes.train.expect_error("test", *model, "--test-data", "swapped")


def test_wrong_background_and_unmatched_priors_are_reported_before_training(scenes: Project) -> None:
    scenes.write_file("net.prototxt", DETECTOR.replace("code_type", "background_label_id: 1 code_type"))
    assert "background" in scenes.expect_solver_error()
    scenes.write_file("net.prototxt", DETECTOR.replace("min_size: 14", "min_size: 3"))
    assert "most boxes fit no prior of layer 'loss'" in scenes.run_solver(max_iter=0).stderr


def test_preview_is_determined_by_the_seed(scenes: Project) -> None:
    for name, seed in (("a.png", 1), ("b.png", 1), ("c.png", 2)):
        scenes.train("preview", "--model", "net.prototxt", "--count", 11, "--out", name, "--seed", seed)
    assert scenes.read_file("a.png") == scenes.read_file("b.png") != scenes.read_file("c.png")
    assert struct.unpack(">2I", scenes.read_file("a.png")[16:24]) == (4 * 228 - 4, 3 * 228 - 4)


def write_crowds(project: Project) -> None:
    """Objects and crowds, and detections with tied scores, over 100 to an image, and of an absent class."""
    rng = random.Random(1)
    objects, detections = [], []
    for image in range(8):
        for _ in range(image * 2):
            crowd = rng.random() < 0.25
            x, y, side = rng.randrange(5, 50), rng.randrange(5, 50), 40 if crowd else rng.randrange(8, 30)
            ids = {"image_id": image, "category_id": rng.choice([10, 20])}
            objects.append(ids | {"bbox": [x, y, side, side], "iscrowd": int(crowd), "area": side * side})
            for _ in range(30 if image == 7 else 2):
                size = rng.randrange(8, 30) if crowd else side
                box = [value + rng.randrange(-3, 4) for value in (x, y, size, size)]
                detections.append(ids | {"bbox": box, "score": round(rng.random(), 2)})
    detections.append({"image_id": 0, "category_id": 30, "bbox": [1, 1, 9, 9], "score": 1})
    write_coco(
        project.directory / "source", [b"P6 97 101 255\n" + bytes(3 * 97 * 101)] * 8, objects, CLASS_NAMES
    )
    project.dbtool("import", "source", "crowds")
    project.write_file("found.json", json.dumps(detections))


def test_crowds_are_scored_as_by_pycocotools(train: Program, dbtool: Program) -> None:
    write_crowds(Project(train, dbtool))
    scores = train("score", "crowds", "found.json", "--ap", "coco", "--json").json()
    assert [scores[name] for name in ("mAP", "AP50", "AP75")] == pytest.approx(
        [0.2523773, 0.5956542, 0.1442129], abs=1e-6
    )


def test_malformed_result_files_are_rejected_with_the_location(scenes: Project) -> None:
    defaults = {"image_id": "03.ppm", "category_id": "red", "bbox": [1, 2, 3, 4], "score": 1}
    for text, expected_error in [
        ("", "give a JSON list"),
        ("{}", "not a list"),
        (json.dumps([defaults, defaults | {"image_id": 99}]), "detection 1: boxes has no image '99'"),
        (json.dumps([defaults | {"category_id": 1}]), "category"),
        (json.dumps([defaults | {"bbox": [1]}]), "each needs"),
    ]:
        assert expected_error in scenes.train.expect_error(
            "score", "boxes", scenes.write_file("found.json", text)
        )
    assert "mAP = 0 (VOC07)" in scenes.train("score", "boxes", scenes.write_file("found.json", "[]")).stdout


def test_voc_results_separate_classes_that_differ_only_in_case(project: Project) -> None:
    import_scenes(project, "boxes", ["Cat", "cat"])
    project.write_file("net.prototxt", DETECTOR + DETECTIONS)
    project.run_solver(max_iter=1)
    project.score_weights("tiny_iter_1.caffemodel", "--voc-results", "voc")
    assert project.list_files("voc/*") == ["comp4_det_test_Cat.txt", "comp4_det_test_label 2.txt"]
