from itertools import product

import numpy as np
import pytest
from PIL import Image

from snnexp.datasets import Images
from snnexp.errors import InputError

PIXELS = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
GREY = {"shape": [3, 4]}


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return str(path)


def write_class_directories(root, mode="L", size=(4, 3)):
    for kind, colour in (("dark", "black"), ("red ones", "red")):
        for n in range(10):
            save_image(root / kind / f"slide{n // 2}_{n}.PNG", Image.new(mode, size, colour))
    return str(root)


def test_directories_are_classes_and_other_files_are_skipped(tmp_path, capsys):
    write_class_directories(tmp_path, "RGB")
    for name in ("dark/.DS_Store", "dark/._slide0_0.PNG", "dark/Thumbs.db", "README.txt"):
        (tmp_path / name).write_text("clutter")
    data = Images(path=str(tmp_path)).load()
    assert data.X_train.shape == (16, 3, 4, 3)
    assert (data.X_test[data.y_test == "red ones"] == [255, 0, 0]).all()
    assert (data.X_test[data.y_test == "dark"] == 0).all()
    assert "unsupported file types: 'README.txt'." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("size", "settings", "shape"),
    [
        ((4, 3), {}, (3, 4)),
        ((200, 100), {}, (32, 64)),
        ((4, 3), {"size": 8}, (8, 8)),
        ((4, 3), {"size": [2, 5], "colour": True}, (2, 5, 3)),
    ],
)
def test_size_and_colour_settings_determine_shape(tmp_path, size, settings, shape):
    data = Images(path=write_class_directories(tmp_path, "L", size), **settings).load()
    assert data.X_test.shape[1:] == shape
    assert data.X_test.max() == round(0.299 * 255)  # the luma of red in ITU-R 601


def test_train_and_test_directories_define_split(tmp_path):
    write_class_directories(tmp_path / "Train")
    save_image(tmp_path / "test" / "dark" / "only.png", PIXELS)
    data = Images(path=str(tmp_path)).load()
    assert (len(data.y_train), data.X_test.tolist()) == (20, [PIXELS.tolist()])


def test_group_by_extracts_groups_from_paths(tmp_path):
    samples = Images(path=write_class_directories(tmp_path), group_by=r"slide(\d+)").read()
    assert samples.groups.tolist() == list("0011223344" * 2)
    with pytest.raises(InputError, match="does not match dark/slide0_0"):
        Images(path=str(tmp_path), group_by="patient").load()


def test_depth_alpha_palette_and_rotation_are_normalized(tmp_path):
    rotated = Image.Exif()
    rotated[0x0112] = 6  # stored a quarter turn anticlockwise
    ink = np.dstack([np.zeros_like(PIXELS)] * 3 + [255 - PIXELS])
    save_image(tmp_path / "deep.png", PIXELS.astype(np.uint16) * 257)
    save_image(tmp_path / "ink.png", ink)
    save_image(tmp_path / "palette.gif", PIXELS)
    save_image(tmp_path / "rotated.png", np.rot90(PIXELS), exif=rotated)
    X, names, _ = Images(path=str(tmp_path)).load_for_prediction(GREY)
    assert dict(zip(names, X.tolist(), strict=True)) == dict.fromkeys(names, PIXELS.tolist())
    assert len(names) == 4


def test_sixteen_bit_images_keep_low_intensities(tmp_path):
    for n in range(10):
        save_image(tmp_path / "ab"[n % 2] / f"{n}.tif", PIXELS.astype(np.uint16))
    assert Images(path=str(tmp_path)).load().X_test[0] == pytest.approx(PIXELS / 257)


def test_invalid_file_error_names_file(tmp_path):
    root, bad = write_class_directories(tmp_path), tmp_path / "dark" / "bad.tif"
    bad.write_text("not an image")
    with pytest.raises(InputError, match=r"bad\.tif cannot be read"):
        Images(path=root).load()
    save_image(bad, PIXELS, save_all=True, append_images=[Image.fromarray(PIXELS)])
    with pytest.raises(InputError, match="several frames"):
        Images(path=root).load()
    bad.rename(tmp_path / "loose.tif")
    with pytest.raises(InputError, match=r"loose\.tif is not in the directory of a class"):
        Images(path=root).load()


def test_oversized_size_setting_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"limit.*Lower dataset\.size"):
        Images(path=write_class_directories(tmp_path), size=5000).load()


def test_schema_determines_size_of_new_images(tmp_path):
    path = save_image(tmp_path / "one.bmp", Image.new("RGB", (40, 40), "white"))
    assert Images(path=path).load_for_prediction(GREY)[0].tolist() == [[[255] * 4] * 3]
    with pytest.raises(InputError, match=r"Unset dataset\.size"):
        Images(path=path, size=40).load_for_prediction(GREY)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [*product(["tif", "png"], ["L", "P", "I;16", "RGB", "RGBA"]), ("tif", "CMYK"), ("webp", "RGB")],
)
def test_exif_orientation_decides_pixels_and_shape(tmp_path, suffix, mode):
    stored_by_orientation = {
        **{1: PIXELS, 2: PIXELS[:, ::-1], 3: PIXELS[::-1, ::-1], 4: PIXELS[::-1]},
        **{5: PIXELS.T, 6: np.rot90(PIXELS), 7: PIXELS[::-1, ::-1].T, 8: np.rot90(PIXELS, -1)},
    }
    for orientation, stored in stored_by_orientation.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        is_deep = mode == "I;16"
        image = stored * np.uint16(257) if is_deep else Image.fromarray(stored).convert(mode)
        path = save_image(tmp_path / f"{orientation}.{suffix}", image, exif=exif, lossless=True)
        dataset = Images(path=path, colour=False)
        schema = dataset.fit_schema([tmp_path / path], np.array([0]))
        assert dataset.load_for_prediction(schema)[0].tolist() == [PIXELS.tolist()]


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_white_on_transparent_is_visible(tmp_path, mode):
    image = Image.fromarray(np.dstack([np.full_like(PIXELS, 255)] * 3 + [PIXELS])).convert(mode)
    X, _, _ = Images(path=save_image(tmp_path / "white.png", image)).load_for_prediction(GREY)
    assert X.tolist() == [PIXELS.tolist()]


def test_copied_images_stay_on_one_side(tmp_path):
    for number, copy in np.ndindex(20, 3):
        save_image(tmp_path / "ab"[number % 2] / f"{number}_{copy}.png", PIXELS + number)
    data = Images(path=str(tmp_path)).load()
    assert not set(data.X_train[:, 0, 0]) & set(data.X_test[:, 0, 0])
    assert [int(name[2:-6]) for name in data.test_names] == data.X_test[:, 0, 0].tolist()
