# @package _global_
defaults:
  - override /network: scnn_tissue
  - override /dataset: kather
  - override /backend: numba

dataset: {by_slide: true}
