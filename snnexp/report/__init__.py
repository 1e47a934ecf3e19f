"""HTML reports and their figures. This package draws results; `snnexp.analysis` computes them."""
