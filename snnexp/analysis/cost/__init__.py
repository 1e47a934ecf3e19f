"""Memory and operation counts of a run, by the definitions of NeuroBench (Yik et al. 2025)."""
