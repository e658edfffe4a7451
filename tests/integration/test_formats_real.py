"""Public datasets import with the expected records and annotations."""

import tarfile
from pathlib import Path

import pytest
from layouts import import_dataset
from programs import Program


def extract_archive(archive: Path, directory: Path) -> None:
    with tarfile.open(archive) as members:
        members.extractall(directory)


def test_voc_records_match_caffe_ssd(dbtool: Program, real_data: Path, tmp_path: Path) -> None:
    extract_archive(real_data / "databases/ssd-lmdb.tar.gz", tmp_path)
    result = import_dataset(dbtool, "ssd-lmdb")
    assert result.counts == {"test": 2, "trainval": 18}
    assert result.get_classes("test") == ["background", "door", "sofa"]
    for split, store in result.stores.items():
        database = tmp_path / f"ssd-lmdb/lmdb/testLabelImgs_{split}_lmdb"
        reference = {Path(record["key"]).name: record for record in dbtool("ls", database, "--json").json()}
        files = [database / "data.mdb", tmp_path / store["path"] / "shard-00000/data.mdb"]
        contents = [file.read_bytes() for file in files]
        for record in result.list_records(split):
            boxes = reference.pop(Path(record["source"]).name)["boxes"]
            assert [entry | {"name": ""} for entry in record["boxes"]] == [
                entry | {"name": ""} for entry in boxes
            ]
            image = (tmp_path / "ssd-lmdb" / record["source"]).read_bytes()
            assert all(image in content for content in contents)
        assert not reference


def test_voc_coco_and_yolo_annotations_agree(dbtool: Program, real_data: Path, tmp_path: Path) -> None:
    extract_archive(real_data / "voc100.tar.gz", tmp_path)
    voc, *other_formats = (
        import_dataset(dbtool, f"voc100/gts/{source}", "--images", "voc100/images").get_boxes()
        for source in (
            "pascalvoc_format",
            "coco_format_v1",
            "coco_format_v2/instances_v2.json",
            "yolo_format",
        )
    )
    assert (len(voc), sum(map(len, voc.values()))) == (100, 273)
    for other in other_formats:
        assert other.keys() == voc.keys()
        for image, boxes in voc.items():
            assert len(other[image]) == len(boxes)
            for entry in boxes:
                assert pytest.approx(entry[:5], abs=1e-5) in [reference[:5] for reference in other[image]]


def test_bccd_needs_no_options(dbtool: Program, real_data: Path) -> None:
    bccd = import_dataset(dbtool, real_data / "bccd.tar.gz")
    assert bccd.counts == {"test": 72, "train": 205, "trainval": 292, "val": 87}
    assert bccd.get_classes("test") == ["background", "Platelets", "RBC", "WBC"]
    assert [note for note, _ in bccd.get_notes("trainval")] == ["dropped_boxes"] * 2
