"""Small generated substitutes for the user's files that the examples name."""

from pathlib import Path

import numpy as np
import soundfile
from sklearn.datasets import load_iris

from tests.docs.examples import call_cli


def write_tables():
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target, site="north")[::3].to_csv("my.csv", index=False)
    iris.data[1::15].to_csv("new.csv", index=False)


def write_run(has_report=False):
    write_tables()
    settings = "dataset=table dataset.path=my.csv dataset.label=species network.min_showings=0"
    call_cli([*settings.split(), "backend=numba", f"report={has_report}", "hydra.run.dir=RUN"])


def create_sample_paths(directory, suffix):
    for index in range(10):
        path = Path(directory, "ab"[index % 2], f"{index}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path


def write_sounds():
    for index, path in enumerate(create_sample_paths("recordings", ".wav")):
        soundfile.write(path, 0.5 * np.sin(np.arange(1600) * (index + 1) / 10), 8000)


def write_nmnist_file(path, rng, event_count, duration_us):
    times = np.sort(rng.integers(0, duration_us, event_count)).tolist()
    positions = rng.integers(0, 34, (event_count, 2)).tolist()
    events = zip(positions, times, strict=True)
    path.write_bytes(b"".join(bytes(xy) + (t % 2 << 23 | t).to_bytes(3) for xy, t in events))


def write_events():
    rng = np.random.default_rng(0)
    for path in create_sample_paths("N-MNIST", ".bin"):
        write_nmnist_file(path, rng, 50, 30_000)


def write_event_clip():
    write_nmnist_file(Path("clip.bin"), np.random.default_rng(0), 4000, 1_000_000)


WRITERS = {
    "path=my.csv": write_tables,
    "model=RUN/": write_run,
    "RUN/spikes.nix": lambda: write_run(has_report=True),
    "path=recordings": write_sounds,
    "path=N-MNIST": write_events,
    "path=clip.bin": write_event_clip,
}


def write_input_files(text):
    """Write the files that the examples in `text` refer to."""
    for reference, write in WRITERS.items():
        if reference in text:
            write()
