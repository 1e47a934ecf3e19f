# @package _global_
defaults:
  - override /network: diehl_paper
  - override /dataset: mnist
  - override /backend: numba

network:
  n_neurons: 1600
  epochs: 7
  tau_theta: 4.0e+7 # chosen: the released value for 400 neurons, in proportion to n_neurons
  samples_per_build: 10000
