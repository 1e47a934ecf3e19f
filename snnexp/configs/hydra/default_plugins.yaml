# @package _global_
# Not in config.yaml, whose overrides would take precedence over an experiment's.
defaults:
  - override /hydra/launcher: fork
  - override /hydra/sweeper: grid
