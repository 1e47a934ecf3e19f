"""Grid sweeps and Optuna searches: many jobs from one command."""
