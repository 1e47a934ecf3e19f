# @package hydra.sweep
dir: results/runs/sweep_${command_id:} # the same command finds its finished jobs here
subdir: "" # named after the job's settings
