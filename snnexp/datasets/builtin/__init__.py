"""Bundled and downloadable data sets."""
