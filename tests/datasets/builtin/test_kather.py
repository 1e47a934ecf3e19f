import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from snnexp.datasets import Kather
from snnexp.datasets.builtin.kather import URL
from snnexp.errors import InputError

DIRECTORY_NAME = "Kather_texture_2016_image_tiles_5000"


@pytest.fixture
def tile_directory(tmp_path):
    """Write tiles named like the real ones, with the slide in red and the class in green."""
    for number, name in enumerate(["01_TUMOR", "06_MUCOSA"]):
        (tmp_path / "data" / DIRECTORY_NAME / name).mkdir(parents=True)
        for tile in range(20):
            slide = 1 + tile % 10
            file = f"1A{tile:X}_CRC-Prim-HE-{slide:02}_022.tif_Row_601_Col_151.tif"
            image = Image.new("RGB", (150, 150), (slide, number, tile))
            image.save(tmp_path / "data" / DIRECTORY_NAME / name / file)
    return tmp_path / "data"


def test_directory_zip_and_npz_give_same_split(tile_directory, tmp_path):
    samples = Kather(path=str(tile_directory), size=150, by_slide=True).read()
    np.savez(tmp_path / "k.npz", images=samples.X, labels=samples.y, slides=samples.groups)
    data = Kather(path=str(tile_directory)).load()
    assert data.X_train.shape == (32, 64, 64, 3)
    assert_array_equal(data.y_test == "mucosa", data.X_test[:, 0, 0, 1])
    assert data.schema["diseased"] == ["tumor", "complex"]
    for path in shutil.make_archive(tmp_path / "k", "zip", tile_directory), tmp_path / "k.npz":
        assert_array_equal(Kather(path=str(path)).load().X_test, data.X_test)


@pytest.mark.parametrize("by_slide", [True, False])
def test_by_slide_controls_slide_overlap(tile_directory, by_slide):
    data = Kather(path=str(tile_directory), size=8, by_slide=by_slide).load()
    assert set(data.X_train[:, 0, 0, 0]).isdisjoint(data.X_test[:, 0, 0, 0]) == by_slide


def test_cached_file_with_wrong_checksum_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("SNNEXP_DATA", str(tmp_path))
    (tmp_path / URL.rpartition("/")[2]).write_text("cut short")
    with pytest.raises(InputError, match="fails its checksum"):
        Kather().load()


def test_invalid_paths_are_rejected(tmp_path):
    (tmp_path / "k.zip").write_text("no zip file")
    for name, message in ("", "holds no tile"), ("k.zip", "cannot be read"), ("x", "not exist"):
        with pytest.raises(InputError, match=message):
            Kather(path=str(tmp_path / name)).load()


def test_default_split_is_by_slide(tile_directory):
    data = Kather(path=str(tile_directory), size=8).load()
    assert set(data.X_train[:, 0, 0, 0]).isdisjoint(data.X_test[:, 0, 0, 0])
