"""The cortical microcircuit beside its peers, and the speed-up from threads."""
