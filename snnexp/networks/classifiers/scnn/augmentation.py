"""Random label-preserving transformations of image batches."""

from math import radians

import torch
from torch import Tensor
from torch.nn import functional

from snnexp.networks.classifiers.scnn.settings import SpikingCNNSettings


def augment_images(images: Tensor, settings: SpikingCNNSettings) -> Tensor:
    """Transform standardised, channels-first `images`. Feature rows are returned unchanged."""
    n, channels, height, width = images.shape
    if height == width == 1:
        return images

    def draw_uniform(limit: float, *shape: int) -> Tensor:
        return images.new_empty(n, *shape).uniform_(-limit, limit)

    angle, zoom = draw_uniform(radians(settings.rotation)), 1 + draw_uniform(settings.zoom)
    if settings.flips and height == width:
        angle += (draw_uniform(1) > 0) * radians(90)
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    # Whole pixels, because interpolation would blur a texture.
    dx, dy = ((draw_uniform(settings.shift) * side).round() * 2 / side for side in (width, height))
    aspect = height / width
    maps = torch.stack([cos, -sin * aspect, dx, sin / aspect, cos, dy], dim=1).view(n, 2, 3)
    if settings.flips:
        maps *= torch.where(draw_uniform(1, 2, 1) > 0, 1, -1)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    if settings.grain:
        images += torch.randn_like(images) * draw_uniform(settings.grain, 1, 1, 1)
    contrast, brightness = draw_uniform(settings.stain, 2, channels, 1, 1).unbind(1)
    return images * (1 + contrast) + brightness
