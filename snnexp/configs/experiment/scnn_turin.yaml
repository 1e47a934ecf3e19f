# @package _global_
defaults:
  - override /network: scnn_tissue
  - override /dataset: arrays
  - override /backend: numba

# Tiles of 32 x 32 pixels, in an .npz file that dataset.path names.
network: {layers: conv16-conv32s2-conv64s2-conv64s2-pool, epochs: 30}
