"""split, merge, reshard and export preserve the records' contents."""

import json
import random
import tarfile
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from databases import (
    Box,
    create_annotated_datum,
    create_encoded_datum,
    create_gray_png,
    create_raw_datum,
    read_database,
    read_store,
    write_database,
    write_labelmap,
)
from programs import Program


def write_detection(directory: Path, names: list[str], images: dict[bytes, list[Box]]) -> Path:
    records = [
        (b"%08d_%s" % (index, source), create_annotated_datum(create_gray_png(index), boxes))
        for index, (source, boxes) in enumerate(images.items())
    ]
    write_labelmap(write_database(directory, records) / "labelmap.prototxt", ["background", *names])
    return directory


def get_boxes(record: Any) -> list[Any]:
    return [[box[key] for key in ("name", "xmin", "ymin", "xmax", "ymax")] for box in record["boxes"]]


def test_caffe_ssd_databases_are_listed_and_copied(dbtool: Program, real_data: Path, tmp_path: Path) -> None:
    with tarfile.open(real_data / "databases/ssd-lmdb.tar.gz") as archive:
        archive.extractall(tmp_path)
    bare = tmp_path / "ssd-lmdb/lmdb/testLabelImgs_trainval_lmdb"
    labels = write_labelmap(tmp_path / "map", ["background", "door", "sofa"])
    listed = dbtool("ls", bare, "--labels", labels, "--json").json()
    assert {box["name"] for record in listed for box in record["boxes"]} == {"door", "sofa"}
    assert dbtool("info", bare, "--json").json()["boxes"] == sum(len(record["boxes"]) for record in listed)
    dbtool("reshard", bare, "store", "--labels", labels, "--backend", "leveldb")
    assert dbtool("ls", "store", "--json").json() == listed
    dbtool("export", "store", "plain", "--format", "lmdb")
    assert read_database(tmp_path / "plain") == read_database(bare)

    # A relabeling round trip serializes each record twice, and must give Caffe-SSD's bytes again.
    write_detection(tmp_path / "turned", ["sofa", "door"], {b"x.png": []})
    dbtool("merge", "turned", "store", "there")
    assert dbtool("merge", "store", "there", "back", "--json").json()["relabelled"]
    values = [value for _, value in read_store(tmp_path / "back")]
    assert values[-len(listed) :] == [value for _, value in read_database(bare)]


def test_split_is_stratified_seeded_and_complete(dbtool: Program, tmp_path: Path) -> None:
    labels = [0] * 200 + [1] * 50 + [7] * 10 + list(range(10, 50))
    records = [
        (b"%04d" % index, create_raw_datum(b"%d" % index, label)) for index, label in enumerate(labels)
    ]
    write_database(tmp_path / "all", records)
    for out, seed in ("a", 1), ("b", 1), ("c", 2):
        dbtool("split", "all", out, "--parts", "train=70,val=20,test=10", "--seed", seed)
    parts = [read_store(tmp_path / "a" / name) for name in ("train", "val", "test")]
    assert sorted(record for part in parts for record in part) == records
    assert [len(part) for part in parts] == [210, 60, 30]
    counts = Counter(labels[int(key)] for key, _ in parts[1])
    assert (counts[0], counts[1], counts[7]) == (40, 10, 2)
    assert read_store(tmp_path / "b/val") == parts[1] != read_store(tmp_path / "c/val")
    assert "not a valid directory name" in dbtool.expect_error(
        "split", "all", "d", "--parts", "../up=1,b=1", status=2
    )
    assert "raise that ratio" in dbtool.expect_error("split", "all", "d", "--parts", "a=1,b=0.00001")
    assert not list(tmp_path.glob("d*"))


def test_rare_box_class_appears_in_every_split(dbtool: Program, tmp_path: Path) -> None:
    common, rare = (1, 0.0, 0.0, 0.5, 0.5), (2, 0.5, 0.5, 1.0, 1.0)
    images = {
        b"%d.png" % index: [common, rare] if index < 5 else [common] * (index % 3) for index in range(100)
    }
    dbtool("split", write_detection(tmp_path / "all", ["common", "rare"], images), "out")
    info = dbtool("info", "out/val", "--json").json()
    assert (info["records"], info["labels"][1]) == (20, {"label": 2, "count": 1})
    labelmap = tmp_path / "out/val/labelmap.prototxt"
    labelmap.write_bytes(labelmap.read_bytes().replace(b"rare", b"rard"))
    assert "val/labelmap.prototxt" in dbtool.expect_error("verify", "out")


def test_merging_matches_classes_by_name(dbtool: Program, tmp_path: Path) -> None:
    for name, classes in ("a", ["cat", "crane", "crane"]), ("b", ["crane", "dog", "crane", "cat"]), ("c", []):
        records = [
            (b"%d" % label, create_encoded_datum(create_gray_png(label), label))
            for label in range(len(classes) or 1)
        ]
        write_database(tmp_path / name, records)
        if classes:
            write_labelmap(tmp_path / name / "labelmap.prototxt", classes)
    dbtool("merge", "a", "b", "out")
    assert dbtool("info", "out", "--json").json()["classes"] == ["cat", "crane", "crane", "dog"]
    for listed in dbtool("ls", "out", "--json").json(), dbtool("ls", "out/shard-00000", "--json").json():
        assert [(record["label"], record["width"]) for record in listed] == [
            (n, 37) for n in (0, 1, 2, 1, 3, 2, 0)
        ]
    assert "--labels" in dbtool.expect_error("merge", "a", "c", "unnamed")
    assert "one kind" in dbtool.expect_error(
        "merge", "a", write_detection(tmp_path / "d", ["x"], {b"x": []}), "mixed"
    )


UNSAFE_NAMES = [
    "../../up",
    "a/Cat",
    "b/cat",
    "É",
    "é",
    "CON",
    "nul.tar",
    "x<&>\"\\'",
    "line\nbreak",
    ".",
    "classes",
    "猫" * 99,
]


@pytest.mark.parametrize("layout", ["voc", "coco", "yolo", "folder"])
def test_names_cannot_escape_collide_or_break_a_file(dbtool: Program, tmp_path: Path, layout: str) -> None:
    sources = [name.encode() + b".png" for name in UNSAFE_NAMES] + [b"\xff\xfe.png"]
    names = [*UNSAFE_NAMES, "É"]
    if layout == "folder":
        records = [
            (b"%08d_%s" % (index, name), create_raw_datum(b"abc", index))
            for index, name in enumerate(sources)
        ]
        write_labelmap(write_database(tmp_path / "in", records) / "labelmap.prototxt", names)
    else:
        write_detection(
            tmp_path / "in",
            names,
            {name: [(index, 0.1, 0.2, 0.3, 0.4)] for index, name in enumerate(sources, 1)},
        )
    report = dbtool("export", "in", "deep/er/out", "--format", layout, "--json").json()
    assert "key" in report["dropped"]
    out = tmp_path / "deep/er/out"
    images = list(tmp_path.rglob("*.png"))
    assert len({str(path.relative_to(out)).casefold() for path in images}) == len(sources)
    parts = {part for path in out.rglob("*") for part in path.relative_to(out).parts}
    assert not {part.split(".")[0].lower() for part in parts} & {"con", "nul", ""}
    assert not set("".join(parts)) & set('<>:"\\|?*\n')
    if layout == "voc":
        exported_names = [ElementTree.parse(path).findtext("object/name") for path in out.rglob("*.xml")]
    elif layout == "coco":
        document = json.loads((out / "annotations/instances_train.json").read_bytes())
        exported_names = [category["name"] for category in document["categories"]]
    elif layout == "yolo":
        exported_names = list((out / "classes.txt").read_bytes().decode().splitlines())
    else:
        exported_names = [path.parent.name.casefold() for path in images]
    assert len(set(exported_names)) == len(names)
    assert layout == "folder" or UNSAFE_NAMES[7] in exported_names


def test_a_failed_export_leaves_nothing(dbtool: Program, tmp_path: Path) -> None:
    write_database(
        tmp_path / "in", [(b"0", create_raw_datum(b"abc", 0)), (b"1", create_encoded_datum(b"no image", 0))]
    )
    assert "record 1" in dbtool.expect_error("export", "in", "out", "--format", "folder")
    assert "only boxes" in dbtool.expect_error("export", "in", "out", "--format", "coco")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    dbtool("export", "in", "out", "--format", "leveldb")
    assert read_database(tmp_path / "out") == read_database(tmp_path / "in")


def check_round_trips(dbtool: Program, store: Path) -> None:
    expected = {
        Path(record["source"]).name: get_boxes(record) for record in dbtool("ls", store, "--json").json()
    }
    for layout in "voc", "coco", "yolo":
        dbtool("export", store, layout, "--format", layout)
        dbtool("import", layout, f"{layout}-store")
        listed = dbtool("ls", f"{layout}-store", "--json").json()
        assert len(listed) == len(expected)
        for record in listed:
            for actual, box in zip(get_boxes(record), expected[Path(record["source"]).name], strict=True):
                assert actual == pytest.approx(box, abs=1e-6)


def test_box_coordinates_round_trip(dbtool: Program, tmp_path: Path) -> None:
    rng = random.Random(3)
    images: dict[bytes, list[Box]] = {
        b"my photo %d.png" % index: [
            (label, rng.random() / 3, rng.random() / 3, 1 - rng.random() / 3, 1.0)
            for label in range(1, index % 4 + 1)
        ]
        for index in range(30)
    }
    check_round_trips(dbtool, write_detection(tmp_path / "in", ["a & b", "007", '猫: "x" #1'], images))


def test_voc100_round_trips(dbtool: Program, real_data: Path, tmp_path: Path) -> None:
    with tarfile.open(real_data / "voc100.tar.gz") as archive:
        archive.extractall(tmp_path)
    original = tmp_path / "voc100/gts/coco_format_v1/instances_default.json"
    dbtool("import", original, "store", "--images", "voc100/images")
    check_round_trips(dbtool, tmp_path / "store")
    for image in (tmp_path / "voc100/images").iterdir():
        assert (tmp_path / "voc/JPEGImages" / image.name).read_bytes() == image.read_bytes()
    before, after = (
        json.loads(path.read_bytes())
        for path in (original, tmp_path / "coco/annotations/instances_train.json")
    )
    for table, keys in ("images", ["id", "file_name"]), ("annotations", ["image_id", "category_id"]):
        assert sorted([row[key] for key in keys] for row in after[table]) == sorted(
            [row[key] for key in keys] for row in before[table]
        )


def test_coco_ids_survive_import_reshard_and_export(dbtool: Program, tmp_path: Path) -> None:
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.pgm").write_bytes(b"P5 8 8 255 " + bytes(64))
    boxes = [
        {"id": 900100259690 + n, "image_id": 139, "category_id": n, "bbox": [1, 1, 4, 4]} for n in (90, 13)
    ]
    images = [{"id": 139, "file_name": "a.pgm", "width": 8, "height": 8}]
    categories = [{"id": 13, "name": "stop sign"}, {"id": 90, "name": "toothbrush"}]
    (tmp_path / "set/instances.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": categories})
    )
    dbtool("import", "set", "store")
    dbtool("reshard", "store", "copy", "--backend", "leveldb")
    dbtool("export", "copy", "out", "--format", "coco")
    exported = json.loads(next(tmp_path.glob("out/annotations/*.json")).read_text())
    assert [{key: entry[key] for key in boxes[0]} for entry in exported["annotations"]] == boxes
    assert [{key: entry[key] for key in ("id", "name")} for entry in exported["categories"]] == categories
