# The commands that wrote the directories beside this file, with snnexp 0.1.0 (commit b6fd5e7) and
# this directory as the working directory. Never regenerate them with a later version.
#
# Each also had `backend=numba workers=1 report=false` and its directory as hydra.run.dir or
# hydra.sweep.dir. `interrupted` got a KeyboardInterrupt after its first checkpoint. Afterwards, the
# working directory's prefix was removed from the paths in the logs and in duplicates/model.npz.
finished: &iris dataset=iris network.n_receptors=20 network.min_showings=0 network.epochs=3
  network.samples_per_build=120
interrupted: *iris
evaluated: task=evaluate model=finished/model.npz
system: network=conditioning network.pairings=5 network.tests=2
sweep: -m dataset=iris network.n_receptors=20 network.min_showings=0 seed=0,1
search: -m dataset=iris network.n_receptors=20 network.min_showings=0 hydra/sweeper=optuna
  hydra.sweeper.n_trials=2 network.rest=range(40,80)
duplicates: dataset=table dataset.path=duplicates.csv dataset.label=kind network.n_receptors=12
  network.min_showings=400
