# @package _global_
# 3-5-1: inputs at 0 or 6 ms; the output fires at 10 ms if they differ, and at 16 ms if not.
defaults:
  - override /network: spikeprop_paper
  - override /dataset: xor
  - override /encoder: latency

encoder:
  floor: 0.0
network:
  fields: 1
  window: 12.0
  n_hidden: 5
  outputs: single
  early: 10.0
  late: 16.0
  epochs: 500
  min_showings: 0
