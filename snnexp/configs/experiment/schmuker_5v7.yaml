# @package _global_
defaults:
  - override /network: schmuker_best
  - override /dataset: mnist
  - override /backend: numba

dataset: {classes: [5, 7]}
