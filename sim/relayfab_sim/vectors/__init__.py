"""Each cycle's inputs and outputs of a unit, from the model alone."""
