# @package _global_
defaults:
  - override /network: diehl_best
  - override /dataset: mnist
  - override /backend: numba

network: {n_neurons: 6400, epochs: 3, anneal: 3.0}
