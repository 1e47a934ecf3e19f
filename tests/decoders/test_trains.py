import numpy as np
import pytest
import quantities as pq
from elephant.spike_train_generation import single_interaction_process

from snnexp.decoders.trains import synchrony
from snnexp.spikes import Spikes


def test_synchrony_matches_elephant_single_interaction_process():
    np.random.seed(0)  # noqa: NPY002 - Elephant draws from it
    trains = single_interaction_process(
        rate=20 * pq.Hz, coincidence_rate=8 * pq.Hz, n_spiketrains=4, t_stop=50_000 * pq.ms
    )
    times = np.concatenate([train.rescale("ms").magnitude for train in trains])
    spikes = Spikes(np.repeat(np.arange(4), list(map(len, trains))), times)
    assert synchrony(spikes, 1, 4, 50_000.0, 1.0) == pytest.approx([8 / 20], abs=0.03)
