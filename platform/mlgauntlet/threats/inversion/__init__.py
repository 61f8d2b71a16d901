"""Model inversion: a picture of each class, from nothing but the classifier."""
