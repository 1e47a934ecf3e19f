"""Colorectal tissue in eight classes (Kather and others 2016, doi:10.5281/zenodo.53169)."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from snnexp.datasets.arrays import Arrays
from snnexp.datasets.base import Dataset, validate_path
from snnexp.datasets.builtin.download import download_file
from snnexp.datasets.samples import Samples, Schema
from snnexp.errors import InputError

URL = "https://zenodo.org/record/53169/files/Kather_texture_2016_image_tiles_5000.zip"
SHA256 = "936d0b95ae0f04f1f7b18a2b7e8c55776c3e887d102f645bcee752d1a6626a32"
DISEASED = ["tumor", "complex"]  # complex stroma holds single tumour cells

_TILE_NAME = re.compile(r"(?:^|/)\d\d_(?P<label>[A-Z]+)/\w+_CRC-Prim-HE-(?P<slide>\d\d)[^/]*\.tif$")


class Kather(Dataset, name="kather"):
    """5,000 tiles from ten slides, as RGB bytes of shape (size, size, 3)."""

    path: str | None = None
    """The zip file, its unpacked directory, or an .npz file with images, labels, class_names and
    slides. None downloads 258 MB.
    """
    size: Annotated[int, Field(ge=1, le=150)] = 64
    """Side in pixels to which the 150-pixel tiles are resized."""
    by_slide: bool = True
    """Split by slide. False is the published protocol, which tests on training slides."""

    def read(self) -> Samples:
        path = validate_path(self.path) if self.path else download_file(URL, SHA256, "kather")
        if path.suffix.lower() == ".npz":
            samples = Arrays(path=str(path), group_by="slides").read()
            if samples.X.shape[3:] != (3,) or samples.X.dtype != np.uint8:
                raise InputError(f"{path} must hold bytes of shape (tiles, height, width, 3).")
            samples = samples._replace(X=np.array([self._resize_tile(tile) for tile in samples.X]))
        else:
            samples = self._read_tiles(path)
        return samples if self.by_slide else samples._replace(groups=None)

    def fit_schema(self, X: Any, train: np.ndarray) -> Schema:
        return {"diseased": DISEASED}

    def _read_tiles(self, path: Path) -> Samples:
        tiles = []
        try:
            for name, file in _list_files(path):
                if match := _TILE_NAME.search(name):
                    with file.open("rb") as stream, Image.open(stream, formats=["TIFF"]) as image:
                        pixels = self._resize_tile(np.asarray(image.convert("RGB")))
                    tiles.append((pixels, match["label"].lower(), int(match["slide"]), name))
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read as Kather's tiles: {error}.") from error
        if not tiles:
            raise InputError(
                f"{path} holds no tile named like 01_TUMOR/1A11_CRC-Prim-HE-07_022.tif. "
                "For other tiles, use dataset=images."
            )
        X, y, slides, names = zip(*tiles, strict=True)
        return Samples(np.array(X), y, None, np.array(slides), names)

    def _resize_tile(self, tile: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(tile).resize((self.size,) * 2, Image.Resampling.LANCZOS))


def _list_files(path: Path) -> Iterator[tuple[str, Path | zipfile.Path]]:
    """Yield the relative name and the path of each file in a directory or zip file."""
    if path.is_dir():
        yield from ((file.relative_to(path).as_posix(), file) for file in sorted(path.rglob("*")))
    else:
        with zipfile.ZipFile(path) as archive:
            yield from ((name, zipfile.Path(archive, name)) for name in sorted(archive.namelist()))
