# @package _global_
defaults:
  - override /network: diehl_best
  - override /dataset: mnist
  - override /backend: numba
