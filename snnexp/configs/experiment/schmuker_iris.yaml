# @package _global_
defaults:
  - override /network: schmuker_best
  - override /dataset: iris
  - override /backend: numba
