"""Property inference: how common an attribute was in a training set, from the model."""
