"""Non-spiking learners that `analysis.controls` matches to the classifiers."""
