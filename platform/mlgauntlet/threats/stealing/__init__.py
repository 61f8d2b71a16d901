"""Copying a model from its answers."""
