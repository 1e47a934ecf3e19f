# @package _global_
defaults:
  - override /network: schmuker_paper
  - override /dataset: mnist
  - override /backend: numba

dataset: {classes: [5, 7], n_train: 2000}
