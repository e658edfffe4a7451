"""Writes datasets as their tools do, and reads back the stores that dbtool imports from them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import Program

WIDTH, HEIGHT = 40, 20
IMAGE = f"P5 {WIDTH} {HEIGHT} 255\n".encode() + bytes(WIDTH * HEIGHT)
CORNERS = (4, 5, 20, 15)
NORMALIZED_CORNERS = (0.1, 0.25, 0.5, 0.75)
YOLO_BOX = "0.3 0.5 0.4 0.5"

Box = tuple[Any, ...]


def write_files(root: Path, files: dict[str, str | bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def format_bndbox(corners: Box = CORNERS) -> str:
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags) + "</bndbox>"


def format_voc_xml(
    name: str = "cat", corners: Box = CORNERS, size: Box | None = None, extra_xml: str = ""
) -> str:
    size_xml = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    object_xml = f"<object><name>{name}</name>{format_bndbox(corners)}</object>"
    return f"<annotation>{extra_xml}{object_xml}{size_xml}</annotation>"


def format_coco_json(images: dict[Any, str], objects: list[Any]) -> str:
    segmentations = [{"counts": 'a]"\\[', "size": [1, 2]}, [[1.5, 2, 3]]]
    defaults = {"bbox": [4, 5, 16, 10], "category_id": 7}
    return json.dumps(
        {
            "info": {"images": [1]},
            "annotations": [
                {"segmentation": segmentations[i % 2]} | defaults | entry for i, entry in enumerate(objects)
            ],
            "images": [{"id": id_, "file_name": name} for id_, name in images.items()],
            "categories": [{"id": 18, "name": "cat"}, {"id": 7, "name": "dog"}],
        },
        indent=1,
    )


def create_box(name: str, corners: Box = NORMALIZED_CORNERS, difficult: bool = False) -> Box:
    return (name, *corners, difficult)


@dataclass(frozen=True)
class ImportResult:
    dbtool: Program
    stores: dict[str, Any]

    @property
    def counts(self) -> dict[str, int]:
        return {split: store["records"] for split, store in self.stores.items()}

    def get_store(self, split: str | None) -> Any:
        (store,) = [self.stores[split]] if split else self.stores.values()
        return store

    def list_records(self, split: str | None = None) -> Any:
        return self.dbtool("ls", self.get_store(split)["path"], "--json").json()

    def get_classes(self, split: str | None = None) -> Any:
        return self.dbtool("info", self.get_store(split)["path"], "--json").json()["classes"]

    def get_labels(self, split: str | None = None) -> dict[str, tuple[int, str]]:
        return {record["source"]: (record["label"], record["name"]) for record in self.list_records(split)}

    def get_boxes(self, split: str | None = None) -> dict[str, list[Box]]:
        """By the image's name without directory or extension."""
        coordinates = ("xmin", "ymin", "xmax", "ymax")
        return {
            Path(record["source"]).stem: [
                create_box(
                    entry["name"],
                    tuple(round(entry[coordinate], 6) for coordinate in coordinates),
                    entry["difficult"],
                )
                for entry in record["boxes"]
            ]
            for record in self.list_records(split)
        }

    def get_notes(self, split: str | None = None) -> set[tuple[str, str]]:
        return {(note["note"], Path(note["source"]).stem) for note in self.get_store(split)["notes"]}

    def get_rejects(self) -> str:
        return json.dumps(self.get_store(None)["rejects"], ensure_ascii=False)


def import_dataset(dbtool: Program, source: object, *options: object, out: str | None = None) -> ImportResult:
    out = out or f"out{len(list(dbtool.directory.glob('out*')))}"
    report = dbtool("import", source, out, "--json", *options).json()
    return ImportResult(dbtool, {store["split"]: store for store in report["stores"]})
