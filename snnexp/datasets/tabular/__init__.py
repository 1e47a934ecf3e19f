"""Parsing of table files into columns and features."""
