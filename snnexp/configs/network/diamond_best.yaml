# For full data sets on numba: the defaults with more receptors, and smaller steps.
defaults: [diamond, _self_]

n_receptors: 1600
learning_rate: 0.05
samples_per_build: 5000
