app_name: snnexp
header: "snnexp: spiking-network experiments, written once in PyNN and run on any simulator."
footer: |-
  --cfg job prints a command's settings, --cfg hydra those of its launcher and sweeper.
  --hydra-help lists Hydra's own flags.
template: |
  ${hydra.help.header}

  Usage: snnexp [-m] [KEY=VALUE ...]

    snnexp network=diamond backend=nest                train, test, save and report
    snnexp network=schmuker dataset=table dataset.path=my.csv dataset.label=species
    snnexp network=lsm dataset=sounds dataset.path=DIR
    snnexp network=conditioning rule=hebb              choose a learning rule
    snnexp network=lane backend=numba                  a robot in a closed loop
    snnexp task=evaluate model=RUN/model.npz backend=brian2
    snnexp task=predict model=RUN/model.npz dataset=table dataset.path=new.csv
    snnexp task=compare model=RUN/model.npz 'backends=[nest,brian2,numba]'
    snnexp task=doctor                                 check the installation
    snnexp -m backend=numba seed=0,1,2                 sweep; repeat the command to resume
    snnexp -m backend=numba hydra/sweeper=optuna 'network.n_active=range(1,16)'
    snnexp network=diehl --help                        the settings of another choice

    hydra.run.dir=DIR   the output directory (hydra.sweep.dir for a sweep)

  Choices (GROUP=NAME), including the files ./configs/GROUP/NAME.yaml:

  $APP_CONFIG_GROUPS
  Settings (SECTION.KEY=VALUE), with this command's values:

  ${settings_help:}
  ${hydra.help.footer}
