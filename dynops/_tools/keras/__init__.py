"""`dynops.layer`: an op as a Keras layer."""
