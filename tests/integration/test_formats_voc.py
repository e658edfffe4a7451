"""Pascal VOC in every layout, and box coordinates after scaling and rotation."""

import shutil
import struct
from pathlib import Path

from layouts import (
    CORNERS,
    IMAGE,
    NORMALIZED_CORNERS,
    create_box,
    format_bndbox,
    format_voc_xml,
    import_dataset,
    write_files,
)
from programs import Program


def test_years_are_merged_and_every_image_is_reported(dbtool: Program, tmp_path: Path) -> None:
    write_files(tmp_path / "kit/VOC2007", {
        **{f"JPEGImages/{name}.jpg": IMAGE for name in ("a", "b c", "t", "stray")},
        **{f"Annotations/{name}.xml": format_voc_xml() for name in ("b c", "stray")},
        "Annotations/a.XML": format_voc_xml("zebra"), "Annotations/t.xml": format_voc_xml("dog"),
        "SegmentationClass/a.png": IMAGE,
        "ImageSets/Main/trainval.txt": "\ufeffb c\r\n\r\na.jpg \r\n", "ImageSets/Main/test.txt": "t",
        "ImageSets/Main/val.txt": "", "ImageSets/Main/cat_test.txt": "t -1\n", "ImageSets/Layout/x.txt": "a",
    })  # fmt: skip
    write_files(tmp_path / "kit/VOC2012", {
        "JPEGImages/a.JPG": IMAGE, "JPEGImages/u.jpg": IMAGE, "Annotations/a.xml": format_voc_xml(),
        "ImageSets/Main/trainval.txt": "a", "ImageSets/Main/test.txt": "u",
    })  # fmt: skip
    for source in ("kit", shutil.make_archive(str(tmp_path / "kit"), "zip", tmp_path / "kit")):
        devkit = import_dataset(dbtool, source)
        assert devkit.counts == {"trainval": 3, "test": 1, "VOC2012-test": 1}
        assert [
            (entry["source"], entry["boxes"][0]["label"]) for entry in devkit.list_records("trainval")
        ] == [
            ("VOC2007/JPEGImages/b c.jpg", 1),
            ("VOC2007/JPEGImages/a.jpg", 3),
            ("VOC2012/JPEGImages/a.JPG", 1),
        ]
        notes = set().union(*map(devkit.get_notes, devkit.stores))
        assert notes == {("no_split", "stray"), ("no_annotation", "u")}
    assert import_dataset(dbtool, "kit", "--split", "test").get_classes() == [
        "background",
        "cat",
        "dog",
        "zebra",
    ]
    assert import_dataset(dbtool, "kit", "--split", "all").counts == {"all": 6}


def test_plain_directories_need_no_options(dbtool: Program, tmp_path: Path) -> None:
    for i, (images, annotations) in enumerate([(".", "."), ("photos", "marks"), ("images/x", "labels/x")]):
        files = {f"{images}/a.1.PNG": IMAGE, f"{images}/b.jpg": IMAGE}
        write_files(
            tmp_path / str(i),
            {**files, f"{annotations}/a.1.xml": format_voc_xml(), "project.xml": "<project/>"},
        )
        assert import_dataset(dbtool, i).get_boxes() == {"a.1": [create_box("cat")], "b": []}
    for split, name in [("train", "dog"), ("Valid", "cat")]:
        write_files(tmp_path / "split" / split, {"a.jpg": IMAGE, "a.xml": format_voc_xml(name)})
    assert import_dataset(dbtool, "split").get_boxes("train") == {"a": [create_box("dog")]}


def test_irregular_annotations_are_normalized(dbtool: Program, tmp_path: Path) -> None:
    part = f"<part><name>head</name>{format_bndbox((1, 1, 2, 2))}</part>"
    cases = {
        "decimal": (format_voc_xml(corners=("4.0", " 5\n", "2e1", "15.")), [create_box("cat")]),
        "order": (
            f"<annotation><object>{format_bndbox()}<difficult>1</difficult>"
            f"<name> a&amp;b </name>{part}</object>"
            "<object/></annotation>",
            [create_box("a&b", difficult=True)],
        ),
        "stale": (format_voc_xml(extra_xml="<filename>decimal.jpg</filename>"), [create_box("cat")]),
        "unsized": (format_voc_xml(size=(0, "")), [create_box("cat")]),
        "shrunk": (format_voc_xml(corners=(8, 10, 40, 30), size=(80, 40)), [create_box("cat")]),
        "grown": (format_voc_xml(corners=(2, 2.5, 10, 7.5), size=(20, 10)), [create_box("cat")]),
        "template": (format_voc_xml(size=(500, 375)), [create_box("cat")]),
        "swapped": (format_voc_xml(size=(20, 40)), [create_box("cat")]),
        "reversed": (format_voc_xml(corners=(20, 15, 4, 5)), [create_box("cat")]),
        "over": (format_voc_xml(corners=(-3, 5, 50, 15)), [create_box("cat", (0, 0.25, 1, 0.75))]),
        "outside": (format_voc_xml(corners=(41, 5, 50, 15)), []),
        "bare": ("<annotation/>", []),
    }
    for name, (text, _) in cases.items():
        write_files(tmp_path / "voc", {f"{name}.jpg": IMAGE, f"{name}.xml": text.encode("utf-16")})
    write_files(
        tmp_path / "voc",
        {"tagged.jpg": IMAGE, "z.xml": format_voc_xml(extra_xml="<filename>C:\\x\\tagged.jpg</filename>")},
    )
    voc = import_dataset(dbtool, "voc")
    assert voc.get_boxes() == {name: boxes for name, (_, boxes) in cases.items()} | {
        "tagged": [create_box("cat")]
    }
    assert voc.get_notes() == {
        *(("size_disagrees", name) for name in ("shrunk", "grown", "template", "swapped")),
        ("reversed_boxes", "reversed"),
        ("clipped_boxes", "over"),
        ("dropped_boxes", "outside"),
        ("no_objects", "bare"),
    }
    assert import_dataset(dbtool, "voc", "--box-scale", "image").get_boxes()["shrunk"] == [
        create_box("cat", (0.2, 0.5, 1, 1))
    ]


def test_all_errors_are_reported_in_one_pass(dbtool: Program, tmp_path: Path) -> None:
    cases = {
        "cut": (format_voc_xml()[:-5], "cut.xml: line 1: is not valid XML"),
        "entity": ('<!DOCTYPE a [<!ENTITY e "cat">]>' + format_voc_xml("&e;"), "declares the entity 'e'"),
        "comma": (format_voc_xml(corners=("4,5", 5, 20, 15)), "<xmin> is '4,5'"),
        "corner": (format_voc_xml(corners=(4, 5, 20, "")), "has no <ymax>"),
        "nameless": (format_voc_xml(""), "has no <name>"),
        "typo": (format_voc_xml("kitte"), "did you mean 'kitten'"),
    }
    for name, (text, _) in cases.items():
        write_files(tmp_path / "voc", {f"{name}.jpg": IMAGE, f"{name}.xml": text})
    write_files(
        tmp_path / "voc",
        {
            "ok.jpg": IMAGE,
            "ok.xml": format_voc_xml(),
            "lost.xml": format_voc_xml(extra_xml="<filename>ok.jpg</filename>"),
        },
    )
    write_files(tmp_path, {"names": "__background__\nkitten\ncat\n"})
    log = dbtool("import", "voc", "none", "--labels", "names", status=1).stderr
    assert all(
        expected_error in log
        for expected_error in [*(expected_error for _, expected_error in cases.values()), "lost is missing"]
    ), log
    result = import_dataset(dbtool, "voc", "--labels", "names", "--skip-bad")
    assert (result.counts, result.get_classes()) == ({"all": 1}, ["background", "kitten", "cat"])


def test_label_maps_and_appending_keep_labels(dbtool: Program, tmp_path: Path) -> None:
    label_map = 'item { name: "none_of_the_above" label: 0 } item { name: "cat" label: 2 }'
    write_files(tmp_path, {"map.prototxt": label_map, "1/a.jpg": IMAGE, "1/a.xml": format_voc_xml()})
    write_files(
        tmp_path,
        {"2/b.jpg": IMAGE, "2/b.xml": format_voc_xml("ant"), "2/c.jpg": IMAGE, "2/c.xml": format_voc_xml()},
    )
    import_dataset(dbtool, "1", "--labels", "map.prototxt", out="store")
    appended = import_dataset(dbtool, "2", "--append", out="store")
    assert [record["boxes"][0]["label"] for record in appended.list_records()] == [2, 3, 2]


def test_exif_rotation_transforms_boxes(dbtool: Program, tmp_path: Path) -> None:
    write_files(tmp_path, {"plain/a.pgm": IMAGE, "plain/a.xml": format_voc_xml()})
    import_dataset(dbtool, "plain", "--encode", "jpg", out="jpeg")
    jpeg = dbtool("get", "jpeg", 0, "-").output

    def create_exif_jpeg(orientation: int) -> bytes:
        exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, orientation, 0) + bytes(9000)
        return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]

    rotated_90, rotated_180 = (0.25, 0.1, 0.75, 0.5), (0.5, 0.25, 0.9, 0.75)
    for name, corners, size, expected_180 in [
        ("stored", CORNERS, (40, 20), rotated_180),
        ("upright", (5, 4, 15, 20), (20, 40), NORMALIZED_CORNERS),
    ]:
        files = {"a.jpg": create_exif_jpeg(3), "b.jpg": create_exif_jpeg(6)}
        write_files(
            tmp_path / name,
            {**files, "a.xml": format_voc_xml(size=(40, 20)), "b.xml": format_voc_xml("cat", corners, size)},
        )
        result = import_dataset(dbtool, name)
        assert result.get_boxes() == {
            "a": [create_box("cat", expected_180)],
            "b": [create_box("cat", rotated_90)],
        }
        assert result.get_notes() == {("frame_assumed", "a"), ("exif_rotated", "a"), ("exif_rotated", "b")}
    explicit_frame = import_dataset(dbtool, "upright", "--box-frame", "stored")
    assert explicit_frame.get_boxes() == {
        "a": [create_box("cat", rotated_180)],
        "b": [create_box("cat", rotated_90)],
    }
    write_files(
        tmp_path / "sizeless", {"a.jpg": create_exif_jpeg(6), "a.xml": format_voc_xml(corners=(4, 5, 36, 15))}
    )
    assert import_dataset(dbtool, "sizeless").get_boxes() == {
        "a": [create_box("cat", (0.25, 0.1, 0.75, 0.9))]
    }
