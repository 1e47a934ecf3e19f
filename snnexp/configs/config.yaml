# The choices of network, backend, dataset, encoder and rule are classes, and their settings are the
# classes' fields. The files in the subdirectories are presets that override their defaults.
defaults:
  - _self_
  - hydra/default_plugins
  - encoder: null # the network's default; listed first, so that a network preset can override it
  - network: diamond
  - backend: nest
  - dataset: mnist5k
  - rule: null # the network's default, if it takes a rule
  - experiment: null
  - override hydra/help: snnexp
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# `snnexp --help` describes these settings.
task: fit
model: null
backends: [nest, brian2, numba]
seed: null
workers: null
report: true

hydra:
  output_subdir: null # Hydra would write into the directory before snnexp has validated it
  run:
    dir: results/runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  job:
    name: snnexp
    chdir: false
  callbacks:
    snnexp:
      _target_: snnexp.tasks.cli.callbacks.SnnexpCallback
