# @package _global_
defaults:
  - override /network: diehl_best
  - override /dataset: mnist
  - override /backend: numba

network: {n_neurons: 100, epochs: 1, anneal: 15.0}
