# @package _global_
defaults:
  - override /network: schmuker_best
  - override /dataset: mnist
  - override /backend: numba
  - override /encoder: regular

# A margin rule, which requires spike counts that lateral inhibition does not distort.
network:
  n_active: 16
  max_rate: 300.0
  input_weight: 0.004
  local_inhibition: 0.0
  association_inhibition: 0.0
  w_max: 0.008
  initial_level: 5.0
  reward: 0.0
  punishment: 0.6
  correction: 0.6
  margin: 2.0
  eligible_rate: 0.0
