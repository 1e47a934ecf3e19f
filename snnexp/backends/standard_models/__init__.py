"""Cell, synapse and STDP descriptions that all engines share."""
