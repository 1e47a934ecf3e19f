# @package _global_
defaults:
  - override /network: diamond_paper
  - override /dataset: mnist
  - override /backend: numba

dataset: {n_train: 1000}
