# For full data sets on numba: the defaults with more receptors.
defaults: [schmuker, _self_]

n_receptors: 1000
samples_per_build: 5000
