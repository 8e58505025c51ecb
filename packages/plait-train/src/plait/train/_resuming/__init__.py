"""Going on with the run that a checkpoint holds, and with no other."""
