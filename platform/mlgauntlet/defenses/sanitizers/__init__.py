"""Filters that drop suspicious records before training."""
