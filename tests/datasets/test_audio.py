import shutil
import wave

import numpy as np
import pytest
import soundfile

from snnexp.datasets import Sounds, clips
from snnexp.errors import InputError


def generate_tone(frequency, rate=8000, seconds=0.3):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(int(seconds * rate)) / rate)


def write_wav(path, values, rate=8000):
    """Write 16-bit mono audio with the standard library's `wave` module."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(32767 * values).astype("<i2").tobytes())
    return path


def load_spectrogram(path, **settings):
    return Sounds(path=str(path), **settings).load_for_prediction({})[0][0]


@pytest.mark.parametrize("frequency", [300, 1000, 3000])
def test_tone_activates_its_mel_band_for_its_duration(frequency, tmp_path):
    spectrogram = load_spectrogram(
        write_wav(tmp_path / "a.wav", np.r_[np.zeros(800), generate_tone(frequency)])
    )
    mel = 2595 * np.log10(1 + np.array([100, frequency, 4000]) / 700)
    assert spectrogram.shape == (80, 32)
    assert spectrogram[20].argmax() + 1 == round(33 * (mel[1] - mel[0]) / (mel[2] - mel[0]))
    assert np.flatnonzero(spectrogram.max(axis=1) > 0.5).tolist() == list(range(10, 42))


def test_ten_decibels_are_one_fifth_of_range(tmp_path):
    spectrogram = load_spectrogram(
        write_wav(tmp_path / "a.wav", np.r_[generate_tone(1000), generate_tone(1000) / 10**0.5])
    )
    assert spectrogram[[20, 50]].max(axis=1) == pytest.approx([1, 0.8], abs=0.002)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels"),
    [
        ("a.wav", 44_100, "PCM_24", 2),
        ("a.WAV", 48_000, "FLOAT", 1),
        ("a.wav", 8000, "PCM_U8", 1),
        ("a.wav", 11_025, "ULAW", 1),
        ("a.flac", 16_000, "PCM_16", 2),
    ],
)
def test_spectrogram_is_independent_of_file_encoding(name, rate, subtype, channels, tmp_path):
    plain = load_spectrogram(
        write_wav(tmp_path / "plain.wav", generate_tone(700) + generate_tone(2000) / 2),
        decibels=30.0,
    )
    values = 0.05 + generate_tone(700, rate) / 2 + generate_tone(2000, rate) / 4
    soundfile.write(tmp_path / name, np.tile(values[:, None], channels), rate, subtype)
    assert load_spectrogram(tmp_path / name, decibels=30.0)[3:29] == pytest.approx(
        plain[3:29], abs=0.03
    )


def test_silence_is_zero_and_truncation_is_logged(tmp_path, capsys):
    assert not load_spectrogram(write_wav(tmp_path / "a.wav", np.zeros(8000))).any()
    assert "1 of 1 sounds are truncated" in capsys.readouterr().err


def test_invalid_file_or_setting_error_names_cause(tmp_path, monkeypatch):
    (tmp_path / "text.wav").write_text("no sound")
    (tmp_path / "text.zip").write_text("no archive")
    soundfile.write(tmp_path / "nan.wav", np.full(100, np.nan), 8000, "FLOAT")
    good = write_wav(tmp_path / "in" / "a.wav", generate_tone(500))
    monkeypatch.setattr(clips, "MAX_UNPACKED_BYTES", 100)
    for path, settings, message in [
        (tmp_path / "text.wav", {}, "text.wav cannot be read as a sound"),
        (tmp_path / "nan.wav", {}, "not numbers"),
        (write_wav(tmp_path / "empty.wav", np.empty(0)), {}, "empty.wav is empty"),
        (write_wav(tmp_path / "slow.wav", generate_tone(500), 6000), {}, "dataset.highest=3000"),
        (write_wav(tmp_path / "fast.wav", generate_tone(500), 10**6), {}, "limits"),
        (good, {"lowest": 5000.0}, "must be below"),
        (good, {"duration": 1e6}, "dataset.duration"),
        (tmp_path / "text.zip", {}, "cannot be unpacked"),
        (shutil.make_archive(tmp_path / "big", "zip", good.parent), {}, "the limit is"),
    ]:
        with pytest.raises(InputError, match=message):
            load_spectrogram(path, **settings)


def test_cli_trains_on_zip_and_predicts_new_file(cli, tmp_path):
    rng = np.random.default_rng(0)
    for digit, take in np.ndindex(2, 15):  # a rising and a falling pair of tones
        pitches = (np.array([500, 1500]) * rng.uniform(0.9, 1.1))[:: 1 - 2 * digit]
        write_wav(
            tmp_path / "recordings" / f"{digit}_ann_{take}.wav",
            np.hstack([*map(generate_tone, pitches)]),
        )
    shutil.make_archive(tmp_path / "digits", "zip", tmp_path, "recordings")
    quick = "backend=numba", "report=false"
    data = "dataset=spoken_digits_official", "dataset.path=digits.zip"
    run = cli("network=lsm", "network.grid=[4,4,4]", *data, *quick)
    rows = np.loadtxt(run / "predictions.csv", int, delimiter=",", skiprows=1, usecols=(0, 1, 2))
    assert sorted(rows[:, 1:].tolist()) == [[0, 0]] * 5 + [[1, 1]] * 5
    write_wav(
        tmp_path / "new.wav", np.r_[generate_tone(1500, 16_000), generate_tone(500, 16_000)], 16_000
    )
    data = "dataset=sounds", "dataset.path=new.wav"
    labelled = cli("task=predict", f"model={run / 'model.npz'}", *data, *quick)
    assert (labelled / "predictions.csv").read_text().splitlines()[1] == "0,,1,new.wav"


def test_group_by_separates_speakers(tmp_path):
    for kind, speaker, take in np.ndindex(2, 2, 2):
        write_wav(
            tmp_path / "ab"[kind] / f"s{speaker}_{take}.wav", generate_tone(500 + 2000 * speaker)
        )
    data = Sounds(path=str(tmp_path), group_by=r"s(\d)_", folds=2).load()
    train, test = ({x[10].argmax() for x in X} for X in (data.X_train, data.X_test))
    assert len(train) == len(test) == 1
    assert train != test
