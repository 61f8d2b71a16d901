"""A learner that retrains on what it accepted, and an attacker who moves it a little at a time."""
