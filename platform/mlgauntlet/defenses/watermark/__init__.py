"""Watermarks that a classifier learns, and that queries reveal (Zhang et al. 2018)."""
