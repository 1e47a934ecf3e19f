# @package _global_
defaults:
  - override /network: diehl_paper
  - override /dataset: mnist
  - override /backend: numba

network:
  n_neurons: 100
  epochs: 1
  tau_theta: 2.5e+6 # chosen: the released value for 400 neurons, in proportion to n_neurons
  samples_per_build: 10000
