"""A user perturbs a photo, and a recognizer preprocesses it (Oh, Fritz and Schiele 2017)."""
