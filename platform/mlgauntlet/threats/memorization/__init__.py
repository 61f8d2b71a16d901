"""Secrets that a language model has learnt by heart, and completions that an attacker taught it."""
