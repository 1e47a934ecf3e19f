"""The tasks of the command line. No other package uses Hydra or run directories."""
