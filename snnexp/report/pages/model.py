"""What a classifier learned: the section "Weights" of its report, and a page without samples."""

import numpy as np
from sklearn.preprocessing import minmax_scale

from snnexp.analysis.recording import select_evenly
from snnexp.decoders import NO_ANSWER
from snnexp.networks import SpikingClassifier
from snnexp.networks.training import EpochTrainer
from snnexp.report.figures import scores
from snnexp.report.html import Block, Listing, Page, Picture
from snnexp.report.style import format_label

MAX_RECEPTIVE_FIELDS = 100
HOST_CURVE = "Training and each point were computed on the host. Only the final score is simulated."
SIMULATED_CURVE = (
    "Each point scores the network, with learning off, on the next training samples. After the "
    "first epoch, it has already been trained on them."
)


def build_model_page(model: SpikingClassifier) -> Page:
    """Return a page with the weights, the learning curve and the settings of a fitted model."""
    # The backend's settings may name a laboratory's servers.
    settings = [f"{k}: {v!r}" for k, v in model.get_settings().items() if k != "backend"]
    sections: dict[str, list[Block]] = {
        "": ["For scores, spikes and a diagnosis, call build_report(X_test, y_test)."],
        "Weights": build_weight_blocks(model),
        "Training": build_learning_curve_blocks(model, None, ""),
        "Settings": [Listing("Network", "\n".join(settings))],
    }
    subtitle = f"{len(model.classes_)} classes, {model.n_features_in_:,} features"
    return Page(f"Fitted network {model.name}", sections, f"{subtitle}, seed {model.seed}")


def build_learning_curve_blocks(
    model: SpikingClassifier, accuracy: float | None, scored_on: str
) -> list[Block]:
    """Return the learning curve, if there is one, with the final `accuracy` unless it is None."""
    if not len(model.learning_curve_):
        return []
    svg = scores.plot_learning_curve(model.learning_curve_, accuracy, scored_on)
    caption = HOST_CURVE if model.trainer is EpochTrainer else SIMULATED_CURVE
    return [Picture("learning_curve", svg, caption)]


def build_weight_blocks(model: SpikingClassifier) -> list[Block]:
    """Return the figures of every matrix of `model.get_learned_weights`."""
    matrices = {title: w for title, w in model.get_learned_weights().items() if w.size}
    main_title = "weights" if "weights" in matrices else next(reversed(matrices), None)
    blocks: list[Block] = []
    for number, (title, weights) in enumerate(matrices.items(), start=1):
        labels = model.state_.get("neuron_labels") if title == main_title else None
        if labels is None or len(labels) != weights.shape[1]:  # the targets are not the output
            labels = np.full(weights.shape[1], NO_ANSWER)
        suffix = "" if title == main_title else f"_{number}"
        name = "" if list(matrices) == ["weights"] else f" ({title})"
        caption = f"Learned weights{name} from {len(weights):,} inputs to {len(labels):,} targets."
        if max(weights.shape) > (size := scores.MAX_MATRIX_SIZE):
            caption += f" Both panels use at most {size} evenly spaced ones of each."
        blocks += _build_receptive_fields(model, weights, labels, suffix)
        blocks.append(Picture(f"weights{suffix}", scores.plot_weights(weights, labels), caption))
    return blocks


def reshape_to_images(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return None unless `shape` is that of a greyscale or colour image."""
    is_image = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3))
    return rows.reshape(-1, *shape) if is_image and rows[0].size == np.prod(shape) else None


def _build_receptive_fields(
    model: SpikingClassifier, weights: np.ndarray, labels: np.ndarray, suffix: str
) -> list[Block]:
    neurons = select_evenly(np.argsort(labels, kind="stable"), MAX_RECEPTIVE_FIELDS)
    fields = minmax_scale(np.nan_to_num(weights[:, neurons])).T
    if (images := reshape_to_images(fields, model.sample_shape_)) is None:
        return []
    titles = ["" if i == NO_ANSWER else format_label(model.classes_[i], 8) for i in labels[neurons]]
    svg = scores.plot_image_grid(images, titles, MAX_RECEPTIVE_FIELDS // 5, "Blues")
    caption = (
        f"Receptive fields of {len(neurons)} of {len(labels):,} neurons, each on its own colour "
        "scale and labelled with its assigned class, if it has one."
    )
    return [Picture(f"receptive_fields{suffix}", svg, caption)]
