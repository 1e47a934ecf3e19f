"""dataset=images: image files in one directory per class."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pydantic import Field, PositiveInt

from snnexp.datasets.base import FileDataset
from snnexp.datasets.directories import list_samples
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import logger
from snnexp.datasets.samples import Samples, Schema
from snnexp.errors import InputError

HeightAndWidth = Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm"}
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
DEFAULT_MAX_SIDE = 64  # pixels
MIN_CONTRAST = 64  # grey levels between content and a white background
_GREY_MODES = {"1", "L", "LA"}


class Images(FileDataset, name="images"):
    """Images of shape (height, width) or (height, width, 3), with values from 0 to 255."""

    size: PositiveInt | HeightAndWidth | None = None
    """Side or [height, width] in pixels. None: the most common training size, scaled to fit 64."""
    colour: bool | None = None
    """Whether samples are RGB. None: if any training image is stored in colour."""
    group_by: str | None = None
    """Regular expression that finds the group, such as the slide or patient, in a path."""

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        return list_samples(self.source, SUFFIXES, labelled, self.group_by)

    def fit_schema(self, X: list[Path], train: np.ndarray) -> Schema:
        sizes, modes = Counter[tuple[int, int]](), set()
        for row in sorted(train):
            with _open_image(X[row]) as image:
                sizes[_get_upright_shape(image)] += 1
                modes.add(image.mode)
        if (shape := self._get_size()) is None:
            [(most_common_size, _)] = sizes.most_common(1)
            scale = min(1, DEFAULT_MAX_SIDE / max(most_common_size))
            shape = [max(round(side * scale), 1) for side in most_common_size]
            if set(sizes) != {tuple(shape)}:
                logger.warning(f"Images are resized to dataset.size=[{shape[0]},{shape[1]}].")
        is_grey = all(mode in _GREY_MODES or _is_16_bit(mode) for mode in modes)
        colour = not is_grey if self.colour is None else self.colour
        return {"shape": [*shape, 3] if colour else shape, "deep": any(map(_is_16_bit, modes))}

    def prepare(self, X: list[Path], schema: Schema) -> np.ndarray:
        shape = _get_image_shape(schema["shape"])
        size, is_colour = list(shape[:2]), len(shape) > 2
        if self._get_size() not in (None, size) or self.colour not in (None, is_colour):
            raise InputError(
                f"The model takes shape {shape}. Unset dataset.size and dataset.colour."
            )
        dtype = np.dtype(np.float32 if schema.get("deep") else np.uint8)
        validate_array_size(self.path, len(X), prod(shape), dtype.itemsize, "Lower dataset.size.")
        pixels = np.empty((len(X), *shape), dtype)
        for row, path in enumerate(X):
            with _open_image(path) as image:
                pixels[row] = _read_pixels(image, shape)
        return pixels

    def _get_size(self) -> list[int] | None:
        return [self.size] * 2 if isinstance(self.size, int) else self.size


def _get_image_shape(shape: list[int]) -> tuple[int, ...]:
    """Return the image shape for a model's sample shape, which may originate from arrays."""
    if len(shape) == 2 or shape[2:] in ([1], [3]):
        return tuple(shape[:2] if shape[2:] == [1] else shape)
    raise InputError(f"The model takes samples of shape {tuple(shape)}, which are not images.")


def _get_upright_shape(image: Image.Image) -> tuple[int, int]:
    """Return (height, width) after EXIF rotation, from the header alone."""
    # The PNG override of getexif decodes the pixels. A TIFF's size is already rotated.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    is_transposed = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.width, image.height) if is_transposed else (image.height, image.width)


def _is_16_bit(mode: str) -> bool:
    return mode.startswith("I")


def _read_pixels(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    if image.mode == "F" or (getattr(image, "n_frames", 1) > 1 and image.format != "MPO"):
        raise ValueError("it has several frames or floating-point pixels; use dataset=arrays")
    image, size = ImageOps.exif_transpose(image), (shape[1], shape[0])
    if _is_16_bit(image.mode):  # Pillow's own conversion would clip 16 bits at 255
        values = np.asarray(image, np.float32) / 257
        if values.min() < 0 or values.max() > 255:
            raise ValueError("its pixels do not fit 16 bits; use dataset=arrays")
        grey = np.asarray(Image.fromarray(values).resize(size, Image.Resampling.LANCZOS))
        return grey.clip(0, 255).reshape(*shape[:2], *[1] * len(shape[2:]))
    mode = "RGB" if len(shape) == 3 else "L"
    image = _add_background(image, mode) if image.has_transparency_data else image.convert(mode)
    return np.asarray(image.resize(size, Image.Resampling.LANCZOS))


def _add_background(image: Image.Image, mode: str) -> Image.Image:
    """Composite on white, or on black if the content is too light to be visible on white."""
    foreground = image.convert("RGBA")
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", image.size, colour), foreground).convert(mode)
        for colour in ("white", "black")
    )
    contrast = np.ptp(np.asarray(on_white))
    return on_black if contrast < min(MIN_CONTRAST, np.ptp(np.asarray(on_black))) else on_white


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    size_warning = Image.DecompressionBombWarning
    try:
        with (
            warnings.catch_warnings(action="error", category=size_warning),
            # Given a path, Pillow memory-maps an uncompressed TIFF, and scrambles a rotated one.
            path.open("rb") as file,
            Image.open(file, formats=FORMATS) as image,
        ):
            yield image
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path} cannot be read as an image: unknown format.") from error
    except (OSError, ValueError, SyntaxError, size_warning, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}.") from error
