import numpy as np


def test_output_spikes_are_invariant_to_order_and_subset(model, digits):
    def record_spikes(X):
        return [np.column_stack(r[model.output]).tolist() for r in model.simulate(X)]

    X = digits.X_test[:6]
    expected = record_spikes(X)
    assert all(expected)
    assert record_spikes(X[::-1]) == expected[::-1]
    assert record_spikes(X[3:4]) == expected[3:4]
