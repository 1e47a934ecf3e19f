# @package _global_
defaults:
  - override /network: diehl_paper
  - override /dataset: mnist
  - override /backend: numba

network:
  n_neurons: 400
  epochs: 3
  samples_per_build: 10000
