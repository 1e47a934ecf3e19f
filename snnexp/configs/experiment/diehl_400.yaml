# @package _global_
defaults:
  - override /network: diehl_best
  - override /dataset: mnist
  - override /backend: numba

network: {n_neurons: 400, anneal: 10.0}
