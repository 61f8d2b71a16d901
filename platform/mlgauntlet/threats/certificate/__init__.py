"""A bound on the training loss that any poisoning can force (Steinhardt, Koh and Liang 2017)."""
