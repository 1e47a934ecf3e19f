"""One short script a study. Each writes its table and figures to results/."""
