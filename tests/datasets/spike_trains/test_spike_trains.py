"""Ten trials of three neurons in every layout, compared with NumPy's histogram."""

import pickle

import neo
import numpy as np
import pytest
import quantities as pq

from snnexp.datasets import SpikeTrains
from snnexp.errors import InputError

rng = np.random.default_rng(0)
TRIALS = [[np.sort(rng.choice(100, 4, replace=False)) * 1.0 for _ in range(3)] for _ in range(10)]
LABELS = ["left", "right"] * 5
COUNTS = [[np.histogram(t, 5, (0, 100))[0].tolist() for t in trial] for trial in TRIALS]
CONTINUOUS = [np.concatenate([t[n] + 200 * k for k, t in enumerate(TRIALS)]) for n in range(3)]


def load_counts(path, **settings):
    data = SpikeTrains(path=str(path), **settings).load()
    X, y = np.vstack([data.X_train, data.X_test]), [*data.y_train, *data.y_test]
    return sorted(zip(X.tolist(), y, strict=True))


EXPECTED = sorted(zip(COUNTS, LABELS, strict=True))


def write_lines(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines))
    return path


def format_spike_rows(scale=1, gap=0):
    return [
        f"t{k},{n},{(time + gap * k) * scale},{LABELS[k]}"
        for k, trial in enumerate(TRIALS)
        for n, train in enumerate(trial)
        for time in train
    ]


def format_trains(trains):
    return [",".join(map(str, train)) for train in trains]


def build_segment(trains, start=0, stop=100, order=(0, 1, 2), named=False, **annotations):
    result = neo.Segment(**annotations)
    for n in order:
        times, name = (trains[n] + start) / 1000, f"unit {n}" if named else None
        ends = {"t_start": start / 1000 * pq.s, "t_stop": (start + stop) / 1000 * pq.s}
        result.spiketrains.append(neo.SpikeTrain(times * pq.s, name=name, **ends))
    return result


def write_neo(path, segments):
    block = neo.Block()
    block.segments.extend(segments)
    if path.suffix == ".mat":
        neo.NeoMatlabIO(str(path)).write_block(block)
    else:
        with neo.NixIO(str(path), "ow") as file:
            file.write_block(block)
    return path


@pytest.fixture
def trials_path(tmp_path):
    rows = [f"{200 * k},{200 * k + 100},{label}" for k, label in enumerate(LABELS)]
    return str(write_lines(tmp_path / "trials.csv", "start,stop,label", *rows))


@pytest.mark.parametrize(("unit", "scale"), [("ms", 1), ("s", 0.001)])
def test_spike_rows_load_in_any_order(tmp_path, unit, scale):
    path = write_lines(
        tmp_path / "s.csv", "Trial,neuron,time,label", *rng.permutation(format_spike_rows(scale))
    )
    assert load_counts(path, time_unit=unit, duration=100) == EXPECTED


def test_prediction_keeps_silent_trials_and_training_window(tmp_path, capsys):
    old = write_lines(tmp_path / "old.csv", "trial,neuron,time,label", *format_spike_rows())
    window = {"bins": 2, "start": 20, "duration": 40}
    schema = SpikeTrains(path=str(old), **window).load().schema
    rows = ["a,2,19.9", "a,2,20", "a,2,59", "a,2,60", "b,,", "c,0,40", "c,7,40"]
    new = SpikeTrains(
        path=str(write_lines(tmp_path / "new.csv", "trial,neuron,time", *rows)), **window
    )
    X, names, _ = new.load_for_prediction(schema)
    assert X.tolist() == [[[0, 0], [0, 0], [1, 1]], [[0, 0]] * 3, [[0, 1], [0, 0], [0, 0]]]
    assert names == ["a", "b", "c"]
    assert "never fired in training: neurons '7'" in capsys.readouterr().err
    with pytest.raises(InputError, match="A saved model keeps"):
        SpikeTrains(path=new.path).load_for_prediction(schema)


def test_fitted_window_contains_all_training_spikes(tmp_path):
    path = write_lines(tmp_path / "s.csv", "trial,neuron,time,label", *format_spike_rows(0.37))
    assert (SpikeTrains(path=str(path)).load().X_train.sum(axis=2) == 4).all()


def test_trial_table_divides_line_layout(tmp_path, trials_path):
    path = write_lines(tmp_path / "s.csv", *format_trains(CONTINUOUS))
    assert load_counts(path, layout="lines", trials_path=trials_path) == EXPECTED


def test_class_directories_hold_one_trial_per_file(tmp_path):
    for k, trial in enumerate(TRIALS):
        write_lines(tmp_path / LABELS[k] / f"{k}.txt", "", *format_trains(trial))
    assert load_counts(tmp_path, layout="lines", duration=100) == EXPECTED


@pytest.mark.parametrize("name", ["s.nix", "s.mat"])
def test_neo_segments_are_trials_and_file_is_unmodified(tmp_path, name):
    trials = [build_segment(t, start=300 * k, label=LABELS[k]) for k, t in enumerate(TRIALS)]
    path = write_neo(tmp_path / name, trials)
    before = path.read_bytes()
    assert load_counts(path) == EXPECTED
    assert path.read_bytes() == before


def test_named_trains_are_matched_by_name(tmp_path):
    trials = [
        build_segment(t, order=rng.permutation(3), named=True, side=LABELS[k])
        for k, t in enumerate(TRIALS)
    ]
    path = write_neo(tmp_path / "s.mat", trials)
    assert load_counts(path, label="side") == EXPECTED
    with pytest.raises(InputError, match=r"no 'label' for dataset\.label, only .*'side'"):
        load_counts(path)


def test_neo_epoch_divides_recording(tmp_path):
    recording = build_segment(CONTINUOUS, stop=2000)
    times = np.arange(10) * 0.2 * pq.s
    recording.epochs.append(
        neo.Epoch(times, np.full(10, 100) * pq.ms, np.array(LABELS), name="cues")
    )
    assert load_counts(write_neo(tmp_path / "s.nix", [recording]), epoch="cues") == EXPECTED


def test_nest_gdf_file_is_loaded(tmp_path, trials_path):
    rows = [f"{n + 1}\t{time}" for n, train in enumerate(CONTINUOUS) for time in train]
    assert load_counts(write_lines(tmp_path / "s.gdf", *rows), trials_path=trials_path) == EXPECTED


class UnpickleDetector:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(("name", "reader"), [("s.pkl", None), ("s.nix", "PickleIO")])
def test_pickles_are_never_loaded(tmp_path, name, reader):
    (tmp_path / name).write_bytes(pickle.dumps(UnpickleDetector(tmp_path / "unpickled")))
    with pytest.raises(InputError, match="PickleIO is never used"):
        load_counts(tmp_path / name, reader=reader)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (format_spike_rows(gap=200), "increase from trial to trial"),
        ([*format_spike_rows(), "t0,1,5,right"], "trial 't0' has both 'left' and 'right'"),
        ([*format_spike_rows(), "t0,,5,left"], "without a neuron"),
        ([*format_spike_rows(), "t0,1,NaN,left"], "line 122: column 'time' has 'NaN'"),
    ],
)
def test_invalid_spike_table_error_names_cause(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        load_counts(write_lines(tmp_path / "s.csv", "trial,neuron,time,label", *rows))


def test_invalid_neo_file_error_names_cause(tmp_path):
    uneven = [
        build_segment(TRIALS[0], label="a"),
        build_segment(TRIALS[1], order=[0, 2], label="b"),
    ]
    with pytest.raises(InputError, match="does not identify the neurons"):
        load_counts(write_neo(tmp_path / "s.mat", uneven))
    with pytest.raises(InputError, match=r"Cannot read spike trains .*NixIO"):
        load_counts(write_lines(tmp_path / "s.nix", "damaged"))


@pytest.mark.parametrize(
    ("suffix", "header"),
    [("gdf", []), ("dat", ["# NEST version: 3.10", "# RecordingBackendASCII", "sender\ttime_ms"])],
)
def test_nest_files_match_neurons_by_sender_id(tmp_path, suffix, header):
    for trial, (label, sender) in enumerate([("a", 9), ("b", 12)] * 10):
        write_lines(
            tmp_path / label / f"{trial}.{suffix}", *header, f"{sender}\t{trial}", "13\t90.5"
        )
    assert (
        load_counts(tmp_path, bins=1)
        == [([[0], [1], [1]], "b")] * 10 + [([[1], [0], [1]], "a")] * 10
    )
    schema = SpikeTrains(path=str(tmp_path), bins=1).load().schema
    for rows, expected in (["13\t5.0"], [0, 0, 1]), (["3\t1.0", "12\t5.0"], [0, 1, 0]):
        dataset = SpikeTrains(
            path=str(write_lines(tmp_path / f"new.{suffix}", *header, *rows)), bins=1
        )
        assert dataset.load_for_prediction(schema)[0].ravel().tolist() == expected
    legacy_schema = {"neurons": ["0", "1", "2"], "edges": schema["edges"]}
    assert dataset.load_for_prediction(legacy_schema)[0].ravel().tolist() == [1, 1, 0]


def test_unnamed_trains_are_matched_by_id_annotation(tmp_path):
    trials = []
    for trains, label in zip(TRIALS, LABELS, strict=True):
        order = rng.permutation(3)
        trials.append(build_segment(trains, order=order, label=label))
        for train, neuron in zip(trials[-1].spiketrains, order.tolist(), strict=True):
            train.annotate(channel_id=neuron)
    assert load_counts(write_neo(tmp_path / "s.mat", trials)) == EXPECTED


def test_files_with_different_counts_of_unnamed_trains_are_rejected(tmp_path):
    for label, order in ("a", [0, 1, 2]), ("b", [0, 2]):
        (tmp_path / label).mkdir()
        write_neo(tmp_path / label / "s.mat", [build_segment(TRIALS[0], order=order)])
    with pytest.raises(InputError, match="does not identify the neurons"):
        load_counts(tmp_path)
