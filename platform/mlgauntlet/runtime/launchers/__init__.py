"""A study as a batch job."""
