"""Inferring a black box's architecture and training from its answers (Oh et al. 2018)."""
