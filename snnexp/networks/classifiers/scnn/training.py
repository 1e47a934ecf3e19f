"""Training a rate network in PyTorch, on a GPU if there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from math import ceil, inf, isfinite

import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor, nn, optim
from torch.nn.functional import cross_entropy
from tqdm import trange

from snnexp.errors import InputError
from snnexp.networks.classifiers.scnn.architecture import parse_layers
from snnexp.networks.classifiers.scnn.augmentation import augment_images
from snnexp.networks.classifiers.scnn.cell import SoftLif
from snnexp.networks.classifiers.scnn.modules import NoisySoftLif, build_sequential, read_layers
from snnexp.networks.classifiers.scnn.rate_network import RateNetwork
from snnexp.networks.classifiers.scnn.settings import SpikingCNNSettings
from snnexp.networks.training import compute_annealing_factor

_OPTIMISERS = {
    "adam": (optim.Adam, {}),
    "rmsprop": (optim.RMSprop, {"alpha": 0.9}),
    "sgd": (optim.SGD, {"momentum": 0.9}),
    "adagrad": (optim.Adagrad, {}),
    "adadelta": (optim.Adadelta, {}),
}
_WARM_UP = 0.1  # fraction of the updates
_VALIDATION_BATCH_SIZE = 250


def train(
    settings: SpikingCNNSettings,
    images: np.ndarray,
    y: np.ndarray,
    curve: SoftLif | None,
    epochs: int,
) -> tuple[RateNetwork, np.ndarray]:
    """Return the network of the best epoch, and the validation loss and accuracy per epoch."""
    is_held_out = sample_validation_mask(settings, y)
    network = RateNetwork(*_compute_channel_statistics(images[~is_held_out]), [], curve)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    inputs = torch.from_numpy(network.standardise(images)).permute(0, 3, 1, 2).to(device)
    labels = torch.from_numpy(y).to(device)
    activation = nn.ReLU() if curve is None else NoisySoftLif(curve, settings.noise)
    with _seed_torch(settings):
        specs, shape = parse_layers(settings.layers), images.shape[1:]
        net = build_sequential(specs, shape, int(y.max()) + 1, activation, settings.batch_norm)
        net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        training = _train_epochs(net, inputs[~is_held_out], labels[~is_held_out], settings, epochs)
        history = _stop_early(net, training, inputs[is_held_out], labels[is_held_out], settings)
    layers = read_layers(net, shape)
    return network._replace(layers=layers), np.reshape(history, (-1, 2))


def sample_validation_mask(settings: SpikingCNNSettings, y: np.ndarray) -> np.ndarray:
    """Return a mask that selects the fraction `validation` of each class, rounded down."""
    is_held_out, rng = np.zeros(len(y), bool), settings.stream("validation")
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        is_held_out[rows[: int(settings.validation * len(rows))]] = True
    return is_held_out


def _compute_channel_statistics(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return median and standard deviation; the median maps a uniform background to 0."""
    pixels = images[:: ceil(len(images) / 2000)].reshape(-1, images.shape[3]).astype(float)
    std = pixels.std(axis=0)
    return np.median(pixels, axis=0), np.where(std > 0, std, 1)


def _train_epochs(
    net: nn.Module, inputs: Tensor, labels: Tensor, settings: SpikingCNNSettings, epochs: int
) -> Iterator[None]:
    """Train `net`, yielding after each epoch."""
    optimiser_class, options = _OPTIMISERS[settings.optimiser]
    optimiser = optimiser_class(
        net.parameters(), lr=settings.learning_rate, weight_decay=settings.weight_decay, **options
    )
    n_batches = ceil(len(labels) / settings.batch_size)

    def compute_rate_factor(step: int) -> float:
        progress = (step + 0.5) / max(epochs * n_batches, 1)
        return compute_annealing_factor(progress, _WARM_UP) if settings.anneal else 1

    schedule = optim.lr_scheduler.LambdaLR(optimiser, compute_rate_factor)
    for _ in trange(epochs, desc="training", unit=" epochs", disable=not settings.verbose):
        net.train()
        for rows in torch.randperm(len(labels), device=labels.device).tensor_split(n_batches):
            scores = net(augment_images(inputs[rows], settings))
            optimiser.zero_grad()
            cross_entropy(scores, labels[rows], label_smoothing=settings.label_smoothing).backward()
            optimiser.step()
            schedule.step()
        if not scores.isfinite().all():
            raise InputError("Training diverged. Lower network.learning_rate.")
        yield


def _stop_early(
    net: nn.Module,
    training: Iterator[None],
    inputs: Tensor,
    labels: Tensor,
    settings: SpikingCNNSettings,
) -> list[tuple[float, float]]:
    """Train, and restore the weights with the lowest validation loss, if any is computed."""
    history: list[tuple[float, float]] = []
    best_loss, best_state, best_epoch = inf, net.state_dict(), 0
    for epoch, _ in enumerate(training):
        if not len(labels):
            continue
        with torch.no_grad():
            scores = torch.cat(list(map(net.eval(), inputs.split(_VALIDATION_BATCH_SIZE))))
        loss = cross_entropy(scores, labels, label_smoothing=settings.label_smoothing).item()
        history.append((loss, (scores.argmax(1) == labels).double().mean().item()))
        if isfinite(loss) and loss < best_loss:
            best_loss, best_state, best_epoch = loss, deepcopy(net.state_dict()), epoch
        elif epoch - best_epoch >= settings.patience:
            break
    net.load_state_dict(best_state)
    return history


@contextmanager
def _seed_torch(settings: SpikingCNNSettings) -> Iterator[None]:
    """Set PyTorch's global seed and thread count, and restore both on exit."""
    threads, cores = torch.get_num_threads(), cpu_count(only_physical_cores=True)
    # Importing NEST may have set the thread count to 1.
    torch.set_num_threads(min(settings.workers or cores, cores))
    try:
        with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            torch.manual_seed(settings.seed)
            yield
    finally:
        torch.set_num_threads(threads)
