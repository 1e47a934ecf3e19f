# @package _global_
defaults:
  - override /network: diehl_paper
  - override /dataset: mnist
  - override /backend: numba

network:
  n_neurons: 6400
  epochs: 15
  tau_theta: 1.6e+8 # chosen: the released value for 400 neurons, in proportion to n_neurons
  samples_per_build: 10000
