# Every combination of the swept values.
defaults:
  - /hydra/sweep_directories
  - _self_

_target_: hydra_plugins.snnexp_sweepers.GridSweeper
params: null # the swept values, set in a YAML file: {seed: "0,1,2"}
