"""network=scnn: a CNN that is trained on rates and simulated with spikes."""
