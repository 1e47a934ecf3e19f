# @package _global_
defaults:
  - override /network: scnn
  - override /dataset: mnist
  - override /backend: numba

network:
  epochs: 10
  batch_size: 128
  # Less noise within 100 ms, for twice the spikes.
  duration: 70.0
  rest: 30.0
  tau_syn: 5.0
  rate_gain: 2.0
  n_calibration: 1000
