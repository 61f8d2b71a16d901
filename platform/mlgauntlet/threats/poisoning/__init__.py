"""Indiscriminate poisoning: added records that raise the error on everything."""
