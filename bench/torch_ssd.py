"""SSD's own layers in PyTorch, for the standard recipe.

The loss works on the whole batch with fixed shapes and never reads a value on the host, so a CUDA graph can
hold it.
"""

import math
from typing import Any

import torch
from prototxt import Message
from torch import nn
from torch.nn import functional

BOXES = 3  # For each image, as `train time` generates.


class Normalize(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels, 1, 1), 20.0))

    def forward(self, images: Any) -> Any:
        return functional.normalize(images) * self.scale


def generate_ground_truth(batch: int) -> Any:
    """For each image and object, its corners and its label."""
    low = torch.rand(batch, BOXES, 2) / 2
    high = low + 0.1 + 0.4 * torch.rand(batch, BOXES, 2)
    return torch.cat([low, high, torch.ones(batch, BOXES, 1)], 2)


def compute_prior_sizes(settings: Message) -> list[tuple[float, float]]:
    ratios = settings.get_floats("aspect_ratio")
    if settings.get_string("flip") != "false":
        ratios = [variant for ratio in ratios for variant in (ratio, 1 / ratio)]
    sizes = []
    for i, min_size in enumerate(settings.get_floats("min_size")):
        sizes.append((min_size, min_size))
        sizes += [
            (math.sqrt(min_size * max_size),) * 2 for max_size in settings.get_floats("max_size")[i : i + 1]
        ]
        sizes += [(min_size * math.sqrt(ratio), min_size / math.sqrt(ratio)) for ratio in ratios]
    return sizes


def compute_prior_boxes(settings: Message, features: Any, images: Any) -> Any:
    """In Caffe's layout: a row of corners, and a row of variances."""
    centers = [
        (torch.arange(cells) + settings.get_float("offset", 0.5))
        * settings.get_float("step", pixels / cells)
        / pixels
        for cells, pixels in zip(features.shape[2:], images.shape[2:], strict=True)
    ]
    grid_centers = torch.cartesian_prod(*centers).flip(1)[:, None]
    half_sizes = (
        torch.tensor(compute_prior_sizes(settings)) / torch.tensor([images.shape[3], images.shape[2]]) / 2
    )
    corners = torch.cat([grid_centers - half_sizes, grid_centers + half_sizes], 2)
    if settings.get_string("clip") == "true":
        corners = corners.clamp(0, 1)
    variances = torch.tensor(settings.get_floats("variance")).expand_as(corners)
    return torch.stack([corners.flatten(), variances.flatten()])[None]


def get_box_size(boxes: Any) -> Any:
    return boxes[..., 2:4] - boxes[..., :2]


def compute_area(sizes: Any) -> Any:
    return sizes[..., 0] * sizes[..., 1]


def match_priors(ground_truth: Any, priors: Any, threshold: float) -> tuple[Any, Any]:
    """For each image and prior, its object and whether that counts as a match.

    Each object takes its best prior in one pass, where Caffe-SSD also breaks ties between objects.
    """
    boxes = ground_truth[:, :, None, :4]
    sizes = torch.minimum(boxes[..., 2:], priors[:, 2:]) - torch.maximum(boxes[..., :2], priors[:, :2])
    intersection = compute_area(sizes.clamp_(min=0))
    ious = intersection / (
        compute_area(get_box_size(boxes)) + compute_area(get_box_size(priors)) - intersection
    )
    best_iou, match_indices = ious.scatter_(2, ious.argmax(2, keepdim=True), 2.0).max(1)
    return ground_truth.gather(
        1, match_indices[..., None].expand(-1, -1, ground_truth.shape[2])
    ), best_iou >= threshold


def encode_boxes(boxes: Any, priors: Any, variances: Any) -> Any:
    size, prior_size = get_box_size(boxes), get_box_size(priors)
    shift = boxes[..., :2] - priors[:, :2] + (size - prior_size) / 2
    return torch.cat([shift / prior_size, (size / prior_size).log()], 2) / variances


def mine_hard_negatives(losses: Any, matched: Any, ratio: float) -> Any:
    """Marks the unmatched priors with the greatest losses, `ratio` of them for each match."""
    order = losses.masked_fill(matched, -1).argsort(1, descending=True)
    selected = torch.arange(order.shape[1], device=order.device) < ratio * matched.sum(1, keepdim=True)
    return torch.zeros_like(matched).scatter_(1, order, selected)


def compute_multibox_loss(
    settings: Message, offsets: Any, scores: Any, prior_rows: Any, ground_truth: Any
) -> Any:
    priors, variances = prior_rows.view(2, -1, 4)
    objects, matched = match_priors(ground_truth, priors, settings.get_float("overlap_threshold", 0.5))
    labels = objects[..., 4].long() * matched
    scores = scores.view(-1, settings.get_int("num_classes"))
    class_losses = -scores.log_softmax(1).gather(1, labels.view(-1, 1)).view_as(labels)
    loss_mask = matched | mine_hard_negatives(
        class_losses.detach(), matched, settings.get_float("neg_pos_ratio", 3)
    )
    targets = encode_boxes(objects, priors, variances)
    box_losses = functional.smooth_l1_loss(offsets.view_as(targets), targets, reduction="none").sum(2)
    total = class_losses * loss_mask + settings.get_float("loc_weight", 1) * box_losses * matched
    return total.sum() / matched.sum().clamp(min=1)
