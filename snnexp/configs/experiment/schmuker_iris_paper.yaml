# @package _global_
defaults:
  - override /network: schmuker_paper
  - override /dataset: iris
  - override /backend: numba
