# @package _global_
defaults:
  - override /network: scnn_thesis
  - override /dataset: mnist
  - override /backend: numba
