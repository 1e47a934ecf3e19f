"""Per-cell random generators and renewal processes that all engines share."""
