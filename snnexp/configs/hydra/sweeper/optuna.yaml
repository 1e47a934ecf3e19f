# A search for the settings with the best validation accuracy, or another network's own score.
defaults:
  - /hydra/sweep_directories
  - _self_

_target_: hydra_plugins.snnexp_sweepers.OptunaSweeper
params: null # the search space, set in a YAML file: {network.w_max: "interval(0.01, 0.1)"}
direction: maximize
n_trials: 20
n_jobs: 4 # trials per batch; fixed, so that a search is the same on any machine
n_startup_trials: 8 # random trials before the sampler uses earlier scores
seed: 0 # seed of the sampler
