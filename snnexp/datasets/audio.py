"""dataset=sounds: WAV and FLAC files as log-mel spectrograms."""

from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.datasets.clips import ClipDataset
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import logger
from snnexp.errors import InputError

FRAME_MS, WINDOW_MS = 10.0, 25.0  # the hop and the window length
MAX_DURATION = 60_000  # ms
MAX_RATE, MAX_CHANNELS = 384_000, 16


class Sounds(ClipDataset, name="sounds"):
    """Log-mel spectrograms of shape (frames, bands), with one frame per 10 ms.

    Values range from 0 for silence to 1 for the maximum of the clip.
    """

    duration: Annotated[float, Field(ge=FRAME_MS, le=MAX_DURATION)] = 800.0
    """Length to which each clip is truncated or padded, in ms."""
    bands: Annotated[int, Field(ge=1, le=256)] = 32
    """Number of frequency bands, evenly spaced on the mel scale."""
    lowest: NonNegativeFloat = 100.0
    """Lower edge of the first band, in Hz."""
    highest: PositiveFloat = 4000.0
    """Upper edge of the last band, in Hz."""
    decibels: Annotated[float, Field(ge=0.001)] = 50.0
    """Dynamic range in dB. Values this far below the maximum of a clip become 0."""

    suffixes = {".wav", ".flac"}  # noqa: RUF012
    schema_settings = ("duration", "bands", "lowest", "highest", "decibels")

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.lowest >= self.highest:
            raise InputError(f"dataset.lowest={self.lowest} must be below highest={self.highest}.")

    def decode_files(self, files: list[Path], names: list[str]) -> np.ndarray:
        frames = round(self.duration / FRAME_MS)
        validate_array_size(
            self.path, len(files), frames * self.bands, 4, "Lower dataset.duration."
        )
        X, truncated_count = np.empty((len(files), frames, self.bands), np.float32), 0
        for row, (file, name) in enumerate(zip(files, names, strict=True)):
            waveform, rate, is_truncated = self._read_waveform(file, name)
            X[row] = self._compute_spectrogram(waveform, rate, frames)
            truncated_count += is_truncated
        if truncated_count:
            summary = f"{truncated_count:,} of {len(X):,} sounds are truncated"
            logger.warning(f"{summary} at dataset.duration={self.duration:g}.")
        return X

    def _read_waveform(self, file: Path, name: str) -> tuple[np.ndarray, int, bool]:
        """Return the mono waveform up to `duration`, its rate in Hz, and if it was truncated."""
        import soundfile

        try:
            with soundfile.SoundFile(file) as sound:
                rate, length = sound.samplerate, sound.frames
                if rate > MAX_RATE or sound.channels > MAX_CHANNELS:
                    raise InputError(
                        f"{name} has {sound.channels} channels at {rate:,} Hz, but the limits "
                        f"are {MAX_CHANNELS} and {MAX_RATE:,}."
                    )
                waveform = sound.read(round(self.duration * rate / 1000), always_2d=True).mean(
                    axis=1
                )
        except soundfile.LibsndfileError as error:
            raise InputError(f"{name} cannot be read as a sound: {error.error_string}") from error
        if rate < 2 * self.highest:
            raise InputError(f"{name} is sampled at {rate:,} Hz. Set dataset.highest={rate // 2}.")
        if not len(waveform) or not np.isfinite(waveform).all():
            raise InputError(f"{name} is empty, or has values that are not numbers.")
        return waveform - waveform.mean(), rate, length > len(waveform)

    def _compute_spectrogram(self, waveform: np.ndarray, rate: int, frames: int) -> np.ndarray:
        """Return shape (frames, bands). Frames are causal: each window ends at its frame."""
        width = round(WINDOW_MS * rate / 1000)
        ends = np.round(np.arange(1, frames + 1) * FRAME_MS * rate / 1000).astype(int)
        padded = np.pad(waveform, (width, max(ends[-1] - len(waveform), 0)))
        windows = sliding_window_view(padded, width)[ends] * np.hanning(width)
        filters = _build_mel_filters(self.bands, self.lowest, self.highest, rate, width)
        power = np.abs(np.fft.rfft(windows, 2 * width)) ** 2 @ filters
        with np.errstate(divide="ignore"):
            return np.maximum(1 + 10 * np.log10(power / (power.max() or 1)) / self.decibels, 0)


@cache
def _build_mel_filters(
    bands: int, lowest: float, highest: float, rate: int, width: int
) -> np.ndarray:
    """Return triangular filters of shape (frequencies, bands) for an FFT of length 2 * `width`."""
    edges = np.geomspace(700 + lowest, 700 + highest, bands + 2) - 700
    frequencies = np.fft.rfftfreq(2 * width, 1 / rate)
    filters = [np.interp(frequencies, edges[k : k + 3], [0, 1, 0]) for k in range(bands)]
    return np.column_stack(filters)
