# @package _global_
defaults:
  - override /network: diamond_best
  - override /dataset: mnist
  - override /backend: numba
