"""Attribute inference: a hidden column of a record, from its other columns and a model."""
