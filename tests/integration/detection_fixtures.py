"""A tiny detector and the scenes that it learns, for the tests of `train`."""

import json
import random
from pathlib import Path
from typing import Any

from layouts import write_files
from training_fixtures import Project

CLASS_NAMES = ["red", "green", "blue"]

DETECTOR = """
layer { name: "data" type: "AnnotatedData" top: "data" top: "label" include { phase: TRAIN }
        data_param { source: "boxes" batch_size: 8 }
        transform_param { mean_value: 60 scale: 0.01 mirror: true resize_param { height: 32 width: 32 }
                          expand_param { prob: 0.3 max_expand_ratio: 1.2 } } }
layer { name: "data" type: "AnnotatedData" top: "data" top: "label" include { phase: TEST }
        data_param { source: "boxes" batch_size: 5 }
        transform_param { mean_value: 60 scale: 0.01 resize_param { height: 32 width: 32 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 16 kernel_size: 8 stride: 8 bias_term: false
                            weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv"
        batch_norm_param { eps: 0.1 moving_average_fraction: 0.9 } }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "priors" type: "PriorBox" bottom: ["conv", "data"] top: "priors"
        prior_box_param { min_size: 14 variance: [0.1, 0.1, 0.2, 0.2] } }
layer { name: "loc" type: "Convolution" bottom: "conv" top: "loc"
        convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
layer { name: "loc/last" type: "Permute" bottom: "loc" top: "loc/last" permute_param { order: [0, 2, 3, 1] } }
layer { name: "offsets" type: "Flatten" bottom: "loc/last" top: "offsets" }
layer { name: "conf" type: "Convolution" bottom: "conv" top: "conf"
        convolution_param { num_output: 3 kernel_size: 3 pad: 1 } }
layer { name: "conf/last" type: "Permute" bottom: "conf" top: "conf/last"
        permute_param { order: [0, 2, 3, 1] } }
layer { name: "scores" type: "Flatten" bottom: "conf/last" top: "scores" }
layer { name: "loss" type: "MultiBoxLoss" bottom: ["offsets", "scores", "priors", "label"] top: "loss"
        multibox_loss_param { num_classes: 3 code_type: CENTER_SIZE } }
"""
DETECTIONS = """
layer { name: "rows" type: "Reshape" bottom: "scores" top: "rows" include { phase: TEST }
        reshape_param { shape { dim: [0, -1, 3] } } }
layer { name: "odds" type: "Softmax" bottom: "rows" top: "odds" softmax_param { axis: 2 }
        include { phase: TEST } }
layer { name: "found" type: "DetectionOutput" bottom: ["offsets", "odds", "priors"] top: "found"
        include { phase: TEST }
        detection_output_param { num_classes: 3 code_type: CENTER_SIZE confidence_threshold: 0.01
                                 nms_param { nms_threshold: 0.45 } } }
"""
EVALUATION = """
layer { name: "eval" type: "DetectionEvaluate" bottom: ["found", "label"] top: "eval" include { phase: TEST }
        detection_evaluate_param { num_classes: 3 name_size_file: "absent.txt" } }
"""
ADAM: dict[str, Any] = {"type": '"Adam"', "base_lr": 0.01, "max_iter": 150, "display": None}


def write_coco(directory: Path, images: list[bytes], objects: list[Any], names: list[str]) -> Path:
    """Images are numbered from 0, and categories in tens."""
    document = {
        "images": [{"id": i, "file_name": f"{i:02}.ppm"} for i in range(len(images))],
        "annotations": [{"id": i + 1} | entry for i, entry in enumerate(objects)],
        "categories": [{"id": 10 * (i + 1), "name": name} for i, name in enumerate(names)],
    }
    files: dict[str, str | bytes] = {f"{i:02}.ppm": image for i, image in enumerate(images)}
    return write_files(directory, files | {"_annotations.coco.json": json.dumps(document)})


def import_scenes(
    project: Project, store: str, names: list[str], every: int = 1, count: int = 24
) -> list[Any]:
    """Writes dark images of different sizes to STORE-source. One in `every` has a bright box in its
    class's color. Returns those boxes."""
    rng = random.Random(0)
    images, objects = [], []
    for image_id in range(count):
        width, height, class_index = rng.randrange(40, 80), rng.randrange(40, 80), rng.randrange(len(names))
        left, top = rng.randrange(width // 2), rng.randrange(height // 2)
        pixels = bytearray(3 * width * height)
        if image_id % every == 0:
            box = [left, top, width * 4 // 9, height * 4 // 9]
            objects.append({"image_id": image_id, "category_id": 10 * (class_index + 1), "bbox": box})
            for row in range(top, top + box[3]):
                start = 3 * (row * width + left) + class_index
                pixels[start : start + 3 * box[2] : 3] = b"\xff" * box[2]
        images.append(f"P6 {width} {height} 255\n".encode() + pixels)
    project.dbtool("import", write_coco(project.directory / f"{store}-source", images, objects, names), store)
    return objects
