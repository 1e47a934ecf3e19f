# @package _global_
defaults:
  - override /network: scnn_tissue
  - override /dataset: kather
  - override /backend: numba

dataset: {by_slide: false} # the published protocol: every slide is in both splits
