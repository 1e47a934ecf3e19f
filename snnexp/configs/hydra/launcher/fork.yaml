# One forked process per job, on the local cores.
_target_: hydra_plugins.snnexp_launcher.ForkLauncher
n_jobs: -1 # maximum number of concurrent jobs; -1 is one per core
