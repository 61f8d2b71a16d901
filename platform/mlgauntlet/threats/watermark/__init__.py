"""Whether a watermark proves ownership, and whether a thief can take it out."""
