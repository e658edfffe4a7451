"""Import: stored records, errors, appending and overwriting."""

import json
import struct
import sys
from pathlib import Path
from typing import Any

import pytest
from databases import encode_field, read_database
from import_inputs import create_ppm, read_files, write_class_directories, write_voc
from programs import RUNNER, Program
from synthetic import generate_stripes


def list_record_fields(dbtool: Program, store: str, *fields: str) -> list[tuple[Any, ...]]:
    return [tuple(record[field] for field in fields) for record in dbtool("ls", store, "--json").json()]


def read_shard_identities(store: Path) -> list[str]:
    return [shard["identity"] for shard in json.loads((store / "manifest.json").read_bytes())["shards"]]


def test_files_are_stored_unmodified_and_in_order(dbtool: Program, tmp_path: Path) -> None:
    write_class_directories(tmp_path / "in", {"cat": 150, "dog": 2})
    dbtool("import", "in", "out", "--threads", "5")
    dbtool("import", "in", "alone", "--threads", "1")
    assert read_files(tmp_path / "out") == read_files(tmp_path / "alone")
    assert list_record_fields(dbtool, "out", "key", "source", "label", "width")[-1] == (
        "00000151_dog/001.ppm",
        "dog/001.ppm",
        1,
        8,
    )
    assert create_ppm(8, 8, 149) in dbtool("get", "out", 149, "-", "--raw").output
    assert 'name: "dog"' in (tmp_path / "out/labelmap.prototxt").read_text()


def test_resize_stores_raw_planes_unless_encoding(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    write_class_directories(tmp_path / "in", {"a": 0, "b": 1})
    (tmp_path / "in/a/flat.ppm").write_bytes(b"P6\n9 7\n255\n" + bytes([10, 20, 30]) * 63)
    dbtool("import", "in", "raw", "--resize", "4x2")
    assert list_record_fields(dbtool, "raw", "width", "height") == [(4, 2)] * 2
    assert bytes([30] * 8 + [20] * 8 + [10] * 8) in dbtool("get", "raw", 0, "-", "--raw").output
    dbtool("import", "raw", "jpg", "--encode", "jpg")
    assert b"\xff\xd8\xff" in dbtool("get", "jpg", 0, "-", "--raw").output
    dbtool("import", tiny_idx, "digits", "--split", "test", "--resize", "5x6", "--encode", "png")
    assert list_record_fields(dbtool, "digits", "key", "width", "height")[1] == ("00000001", 5, 6)
    assert "256x256" in dbtool.expect_error("import", "in", "x", "--resize", "256", status=2)


def test_exif_rotated_image_has_its_upright_size(dbtool: Program, tmp_path: Path) -> None:
    dbtool(
        "import",
        write_class_directories(tmp_path / "in", {"a": 1, "b": 1}),
        "wide",
        "--resize=16x8",
        "--encode=jpg",
    )
    jpeg = dbtool("get", "wide", 0, "-").output
    exif = b"Exif\0\0MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, 6, 0, 0)
    (tmp_path / "in/b/turned.jpg").write_bytes(
        jpeg[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + jpeg[2:]
    )
    [note] = dbtool("import", "in", "out", "--json").json()["stores"][0]["notes"]
    assert (note["record"], note["note"], note["source"]) == (2, "exif_rotated", "b/turned.jpg")
    assert list_record_fields(dbtool, "out", "width", "height")[2] == (8, 16)


def test_coco_ids_are_kept(dbtool: Program, tmp_path: Path) -> None:
    (tmp_path / "a.ppm").write_bytes(create_ppm(8, 8))
    coco = {
        "images": [{"id": 42, "file_name": "a.ppm"}],
        "annotations": [{"id": 900100259690, "image_id": 42, "category_id": 7, "bbox": [1, 1, 4, 4]}],
        "categories": [{"id": 7, "name": "cat"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(coco))
    dbtool("import", "instances.json", "out")
    dbtool("export", "out", "again", "--format", "coco")
    [box] = json.loads(next((tmp_path / "again").rglob("*.json")).read_bytes())["annotations"]
    assert (box["id"], box["image_id"]) == (900100259690, 42)


def test_all_errors_are_reported_and_can_be_skipped(dbtool: Program, tmp_path: Path) -> None:
    write_voc(tmp_path / "in", 6, bad=(1, 4))
    log = dbtool("import", "in", "out", status=1).stderr
    assert all(fragment in log for fragment in ("001.ppm", "004.ppm", "--skip-bad"))
    assert not list(tmp_path.glob("out*"))

    store = dbtool("import", "in", "out", "--skip-bad", "--json").json()["stores"][0]
    assert (store["records"], store["rejected"], store["note_counts"]["clipped_boxes"]) == (4, 2, 2)
    assert [key[:8] for (key,) in list_record_fields(dbtool, "out", "key")] == [
        f"{i:08}" for i in (0, 2, 3, 5)
    ]
    for name in ("rejects", "notes"):
        lines = (tmp_path / f"out/{name}.jsonl").read_bytes().splitlines()
        assert list(map(json.loads, lines)) == store[name]
    assert [Path(reject["source"]).name for reject in store["rejects"]] == ["001.ppm", "004.ppm"]
    assert "no records" in dbtool.expect_error(
        "import", write_voc(tmp_path / "none", 1, bad=(0,)), "x", "--skip-bad"
    )


def test_appending_keeps_labels_and_old_shards(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    dbtool("import", write_class_directories(tmp_path / "first", {"cat": 1, "dog": 1}), "out", "--append")
    before = read_files(tmp_path / "out")
    second_source = write_class_directories(tmp_path / "second", {"ant": 1, "dog": 1})
    assert "AnnotatedDatum" in dbtool.expect_error(
        "import", write_voc(tmp_path / "voc", 1), "out", "--append"
    )
    assert "--split" in dbtool.expect_error("import", tiny_idx, "out", "--append")
    assert read_files(tmp_path / "out") == before
    dbtool("import", second_source, "out", "--append")
    assert [(key[:8], *rest) for key, *rest in list_record_fields(dbtool, "out", "key", "name", "label")] == [
        ("00000000", "cat", 0),
        ("00000001", "dog", 1),
        ("00000002", "ant", 2),
        ("00000003", "dog", 1),
    ]
    dbtool("verify", "out")

    dbtool("import", tiny_idx, "splits")
    dbtool("import", tiny_idx, "splits", "--append")
    report = dbtool("import", tiny_idx, "splits", "--append", "--split", "test", "--json").json()
    assert [(store["path"], store["records"]) for store in report["stores"]] == [("splits/test", 90)]


def test_overwrite_deletes_only_store_files(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    image_directory = write_class_directories(tmp_path / "photos", {"cat": 1, "dog": 1})
    (image_directory / "manifest.json").write_text("{}")
    before = read_files(image_directory)
    assert "not a store" in dbtool.expect_error("import", tiny_idx, image_directory, "--overwrite")
    assert read_files(image_directory) == before

    dbtool("import", tiny_idx, "out", "--overwrite")
    dbtool("import", tiny_idx, "out/other", "--split", "test")
    user_files = {"notes.txt": b"1", "train/mean.binaryproto": b"2", "train/shard-00000/readme": b"3"}
    for name, data in user_files.items():
        (tmp_path / "out" / name).write_bytes(data)
    before = read_files(tmp_path / "out")
    dbtool.expect_error("import", write_voc(tmp_path / "bad", 2, bad=(1,)), "out", "--overwrite")
    assert read_files(tmp_path / "out") == before
    dbtool("import", image_directory, "out", "--overwrite")
    dbtool("import", "out", "out", "--overwrite", "--resize", "3x3")
    remaining = read_files(tmp_path / "out")
    assert {name: data for name, data in remaining.items() if name.startswith(("t", "notes"))} == user_files
    assert not (tmp_path / "out/test").exists()
    assert "other/manifest.json" in remaining
    assert list_record_fields(dbtool, "out", "source", "width") == [("cat/000.ppm", 3), ("dog/000.ppm", 3)]


@pytest.mark.skipif(sys.platform == "win32" or bool(RUNNER), reason="needs flock")
def test_split_and_parent_directory_share_a_lock(dbtool: Program, tiny_idx: Path, tmp_path: Path) -> None:
    import fcntl

    dbtool("import", tiny_idx, "out")
    for locked, output in [("out", "out/test"), ("out/test", "out")]:
        (tmp_path / locked / ".partial").mkdir()
        with (tmp_path / locked / ".partial/shardline.lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            assert "another import" in dbtool.expect_error(
                "import", tiny_idx, output, "--append", "--split", "test"
            )


def test_import_checks_free_space_first(dbtool: Program, tmp_path: Path) -> None:
    generate_stripes(1, side=1).write_idx(tmp_path / "in")
    count = 4_000_000
    (tmp_path / "in/train-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 0x803, count, 1, 1) + bytes(count)
    )
    (tmp_path / "in/train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + bytes(count))
    assert "needs at least" in dbtool.expect_error("import", "in", "out", "--resize", "16000x16000")
    assert not list(tmp_path.glob("out*"))


def test_databases_keep_their_keys_and_values(dbtool: Program, tmp_path: Path) -> None:
    dbtool("import", write_voc(tmp_path / "in", 5), "first", "--backend", "leveldb")
    dbtool("import", "first/shard-00000", "bare", "--labels", "first/labelmap.prototxt")
    assert read_shard_identities(tmp_path / "bare") == read_shard_identities(tmp_path / "first")
    assert list_record_fields(dbtool, "bare", "boxes") == list_record_fields(dbtool, "first", "boxes")
    dbtool("import", "first", "first", "--append")
    dbtool("import", "first", "copy")
    assert dbtool("ls", "copy", "--json").json() == dbtool("ls", "first", "--json").json()


def test_caffe_opens_a_converted_list_by_its_own_path(dbtool: Program, tmp_path: Path) -> None:
    lmdb = pytest.importorskip("lmdb")
    write_class_directories(tmp_path / "in", {"a b": 9}, side=40)
    (tmp_path / "list.txt").write_text("".join(f"a b/{i:03}.ppm {i % 3 * 2}\n" for i in range(9)))
    arguments = ("convert_imageset", "-logtostderr", "--resize_height=0", "in/", "list.txt")
    dbtool(*arguments, "db")
    with lmdb.open(str(tmp_path / "db"), readonly=True) as database, database.begin() as transaction:
        value = transaction.get(b"00000001_a b/001.ppm")
    pixels = create_ppm(40, 40, 1)[-4800:]
    planes = pixels[2::3] + pixels[1::3] + pixels[::3]
    assert value == b"\x08\x03\x10\x28\x18\x28\x22\xc0\x25" + planes + b"\x28\x02\x38\x00"
    assert dbtool("compute_image_mean", "-backend=lmdb", "db").stdout.count("mean_value") == 3

    assert "only one shard" in dbtool(*arguments, "db", "--append").stderr
    assert not (tmp_path / "db/data.mdb").exists(), "Caffe would see only the first shard"
    dbtool(*arguments, "shuffled", "--shuffle", "--gray", "--backend=leveldb")
    sources = list_record_fields(dbtool, "shuffled", "source")
    assert sources != sorted(sources) == list_record_fields(dbtool, "db", "source")[:9]
    assert (tmp_path / "shuffled/CURRENT").exists()
    (tmp_path / "in/a b/004.ppm").write_bytes(create_ppm(5, 5))
    assert "004.ppm" in dbtool.expect_error(*arguments, "checked", "--check_size")


def test_convert_annoset_follows_its_label_map(dbtool: Program, tmp_path: Path) -> None:
    write_voc(tmp_path / "in", 1)
    (tmp_path / "list.txt").write_text("JPEGImages/000.ppm Annotations/000.xml\n")
    (tmp_path / "map").write_text('item { name: "none_of_the_above" label: 0 } item { name: "cat" label: 3 }')
    flags = ("--anno_type=detection", "--label_map_file=map", "--check_label=True", "--encode_type=jpg")
    dbtool("convert_annoset", *flags, "--min_dim=80", "--max_dim=60", "in/", "list.txt", "db")
    [(width, [box])] = list_record_fields(dbtool, "db", "width", "boxes")
    assert (width, box["label"], box["ymax"]) == (60, 3, pytest.approx(0.2))


def test_example_converters_accept_any_file_names(dbtool: Program, tmp_path: Path) -> None:
    samples = generate_stripes(40)
    (tmp_path / "x").write_bytes(samples.encode_idx_images())
    (tmp_path / "y").write_bytes(samples.encode_idx_labels())
    dbtool("convert_mnist_data", "x", "y", "digits", "--backend=lmdb")
    assert list_record_fields(dbtool, "digits", "label") == [(label,) for label in samples.labels]

    dbtool("convert_mnist_siamese_data", "x", "y", "pairs")
    labels = [label for (label,) in list_record_fields(dbtool, "pairs", "label")]
    for label in (0, 1):
        pair = dbtool("get", "pairs", labels.index(label), "-", "--raw").output
        classes = {kind for image, kind in zip(samples.images, samples.labels, strict=True) if image in pair}
        assert len(classes) == 2 - label

    for name in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
        (tmp_path / f"{name}.bin").write_bytes(bytes(3073))
    dbtool("convert_cifar_data", ".", "cifar", "lmdb")
    assert list_record_fields(dbtool, "cifar/cifar10_train_lmdb", "key")[-1] == ("00004",)
    [(key, datum)] = read_database(tmp_path / "cifar/cifar10_test_lmdb")
    assert key == b"00000"
    assert datum.startswith(
        encode_field(1, 3) + encode_field(2, 32) + encode_field(3, 32) + encode_field(4, bytes(3072))
    )
