"""Projections and gradient steps, for attacks and for adversarial training."""
