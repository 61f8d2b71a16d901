"""Targeted poisoning: a few added images that change the label of one chosen image."""
