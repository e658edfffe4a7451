"""COCO, YOLO, class directories and lists are detected without options, in their common layouts."""

import json
import random
from pathlib import Path

from layouts import IMAGE, YOLO_BOX, create_box, format_coco_json, format_voc_xml, import_dataset, write_files
from programs import Program


def test_coco_download_keeps_ids_crowds_and_splits(dbtool: Program, tmp_path: Path) -> None:
    objects = [{"image_id": 9, "iscrowd": 1}, {"image_id": 9, "category_id": 18}]
    write_files(tmp_path / "coco", {
        "annotations/instances_train2017.json":
            "\ufeff" + format_coco_json({9: "a.jpg", "x-1": "b.jpg"}, objects),
        "annotations/instances_val2017.json": format_coco_json({1: "a.jpg"}, []),
        "annotations/captions_val2017.json": format_coco_json({1: "a.jpg"}, []),
        "train2017/a.jpg": IMAGE, "train2017/b.jpg": IMAGE, "val2017/a.jpg": IMAGE,
    })  # fmt: skip
    all_splits = import_dataset(dbtool, "coco")
    assert all_splits.counts == {"train2017": 2, "val2017": 1}
    assert all_splits.get_classes("val2017") == ["background", "dog", "cat"]
    assert [str(record["id"]) for record in all_splits.list_records("train2017")] == ["9", "x-1"]
    train_split = import_dataset(dbtool, "coco/annotations/instances_train2017.json")
    assert train_split.get_boxes() == {"a": [create_box("dog", difficult=True), create_box("cat")], "b": []}
    (tmp_path / "coco/val2017/a.jpg").unlink()
    assert "a.jpg is missing" in dbtool("import", "coco", "none", "--split", "val", status=1).stderr


def test_coco_errors_are_reported(dbtool: Program, tmp_path: Path) -> None:
    objects = [{"image_id": 1, "bbox": [1]}, {"image_id": 2, "category_id": 3}, {"image_id": 5}]
    text = format_coco_json({1: "a.jpg", 2: "a.jpg", 3: "sub\\b.jpg"}, objects)
    write_files(tmp_path, {"c/a.jpg": IMAGE, "c/sub/b.jpg": IMAGE, "c/_annotations.coco.json": text})
    rejects = import_dataset(dbtool, "c", "--skip-bad").get_rejects()
    assert all(
        expected_error in rejects for expected_error in ("annotation 1 needs", "category_id 3", "image_id 5")
    )
    for length in random.Random(0).sample(range(len(text)), 4):
        write_files(tmp_path, {"c/_annotations.coco.json": text[:length]})
        assert "truncated" in dbtool.expect_error("import", "c", "none")


def test_darknet_lists_resolve_foreign_paths(dbtool: Program, tmp_path: Path) -> None:
    write_files(tmp_path / "d", {
        "obj.data": "classes = 2\r\ntrain = data/train.txt\r\nvalid=data/v.txt\r\nnames = data/obj.names\r\n",
        "obj.names": "dog\r\ntraffic light\r\n", "train.txt": "D:\\work\\obj\\a b.jpg\r\n",
        "v.txt": "data/obj/c.jpg",
        "obj/a b.jpg": IMAGE, "obj/a b.txt": f"1 {YOLO_BOX}\r\n\r\n0.0\t{YOLO_BOX} 0.9", "obj/c.jpg": IMAGE,
    })  # fmt: skip
    for source in ("d", "d/obj.data"):
        darknet = import_dataset(dbtool, source)
        assert darknet.get_boxes("train") == {"a b": [create_box("traffic light"), create_box("dog")]}
        assert darknet.get_notes("valid") == {("no_annotation", "c")}


def test_ultralytics_yaml_variants_are_parsed(dbtool: Program, tmp_path: Path) -> None:
    styles = [
        ("images/{}", "path: ../datasets/y\n", "names: # all\n  0: it's\n  1: 'café, #2'\n"),
        ("{}/images", "", "names: ['it''s',\n  \"caf\\xE9, #2\"]\n"),
        ("images/{}", "", "names:\n- it's\n- 'café, #2'\ndownload: |\n  names: x\n"),
        ("{}/images", "", 'names: {1: "café, #2", 0: it\'s}\n'),
    ]
    for i, (layout, root, names) in enumerate(styles):
        train, val = layout.format("train"), layout.format("val")
        write_files(tmp_path / str(i), {
            "data.yaml": f"{root}train: ../{train}\nval: {val}  # 1 image\ntest:\n{names}",
            f"{train}/a.jpg": IMAGE, f"{val}/a.jpg": IMAGE,
            f"{train}/a.txt".replace("images", "labels"): f"0 {YOLO_BOX}\n1 0.1 0.25 0.5 0.3 0.2 0.75\n",
        })  # fmt: skip
        result = import_dataset(dbtool, f"{i}/data.yaml" if i < 2 else i)
        assert result.get_boxes("train") == {"a": [create_box("it's"), create_box("café, #2")]}
        assert result.get_notes("val") == {("no_annotation", "a")}


def test_yolo_errors_are_reported(dbtool: Program, tmp_path: Path) -> None:
    labels = {"a": f"0 {YOLO_BOX}", "b": f"\n1 {YOLO_BOX}", "c": "0 12 10 16 10", "d": "0 0,3 0,5 0,4 0,5"}
    for name, text in labels.items():
        write_files(tmp_path / "y", {f"{name}.jpg": IMAGE, f"{name}.txt": text})
    write_files(tmp_path / "y", {"classes.txt": "background", "e.txt": labels["a"]})
    result = import_dataset(dbtool, "y", "--skip-bad")
    assert result.get_classes() == ["none_of_the_above", "background"]
    for expected_error in (
        "b.txt: line 2: has class 1",
        "in pixels",
        "d.txt: line 1",
        "e.txt: its image is missing",
    ):
        assert expected_error in result.get_rejects()


def test_class_directories_share_one_label_map(dbtool: Program, tmp_path: Path) -> None:
    names = [
        "train/dog/deep/a.JPG",
        "train/train/no extension",
        "val/cat/b.png",
        "test/c.jpg",
        "val/.x/d.jpg",
    ]
    write_files(tmp_path / "pets", {**dict.fromkeys(names, IMAGE), "train/dog/Thumbs.db": "x"})
    pets = import_dataset(dbtool, "pets")
    assert pets.get_labels("train") == {names[0]: (1, "dog"), names[1]: (2, "train")}
    assert pets.get_labels("val") == {names[2]: (0, "cat")}
    assert ("no_split", "c") in pets.get_notes("train") | pets.get_notes("val")
    write_files(tmp_path / "digits", {f"wrapper/{number}/a.jpg": IMAGE for number in range(11)})
    assert import_dataset(dbtool, "digits").get_classes() == [str(number) for number in range(11)]
    write_files(tmp_path / "unlabelled", {"train/a.jpg": IMAGE, "val/a.jpg": IMAGE})
    assert "found no dataset" in dbtool.expect_error("import", "unlabelled", "none")


def test_lists_accept_numbers_names_and_spaces(dbtool: Program, tmp_path: Path) -> None:
    write_files(tmp_path / "l", {
        "train/x/a 1.JPG": IMAGE, "train/b.jpg": IMAGE, "val/b.jpg": IMAGE,
        "train.txt": "\ufeffx\\a 1.jpg\t2\r\n\r\nb.jpg  0 \r\n", "val.txt": "b.jpg 1",
    })  # fmt: skip
    write_files(tmp_path, {"named.txt": "x/a 1.JPG sea lion\nb.jpg ant\n", "cranes": "crane\nant\ncrane\n"})
    assert import_dataset(dbtool, "l").get_labels("train") == {"x/a 1.jpg": (2, "2"), "b.jpg": (0, "0")}
    cranes = import_dataset(dbtool, "l/train.txt", "--labels", "cranes")
    assert cranes.get_labels() == {"x/a 1.jpg": (2, "crane"), "b.jpg": (0, "crane")}
    named = import_dataset(dbtool, "named.txt", "--images", "l/train")
    assert named.get_labels() == {"x/a 1.JPG": (1, "sea lion"), "b.jpg": (0, "ant")}
    write_files(tmp_path / "l", {"val.txt": "b.jpg 1\nb.jpg 1O\nx/a 1.JPG 1\nb.jpg\nb.jpg -1\n"})
    rejects = import_dataset(dbtool, "l", "--split", "val", "--skip-bad").get_rejects()
    for expected_error in (
        "2: the label '1O'",
        "3: the image x/a 1.JPG is missing",
        "4: has only",
        "5: the class -1",
    ):
        assert f"line {expected_error}" in rejects
    write_files(tmp_path / "l", {"val.txt": "b.jpg 1".encode("utf-16")})
    assert "val.txt: line 1: is not UTF-8" in dbtool.expect_error("import", "l", "none")


def test_ssd_lists_accept_xml_json_and_text_annotations(dbtool: Program, tmp_path: Path) -> None:
    objects = [{"category_id": 18, "bbox": [4, 5, 16, 10], "iscrowd": 1}]
    write_files(tmp_path, {
        **{f"s/i/{name}.jpg": IMAGE for name in ("a a", "b", "c", "d")},
        "s/n/a a.xml": format_voc_xml(), "s/n/b.json": json.dumps({"annotation": objects}),
        "s/n/c.txt": "1 4 5 20 15\n",
        "s/list.txt": "i/a a.jpg n/a a.xml\ni\\b.jpg n\\b.json\ni/c.jpg n/c.txt\ni/d.jpg n/d.xml\n",
        "map.prototxt": 'item { name: "0" label: 0 } item { name: "18" label: 1 display_name: "cat" }',
    })  # fmt: skip
    for source in ("s", "s/list.txt"):
        boxes = import_dataset(dbtool, source, "--labels", "map.prototxt").get_boxes()
        assert boxes == {
            "a a": [create_box("cat")],
            "b": [create_box("cat", difficult=True)],
            "c": [create_box("cat")],
            "d": [],
        }
