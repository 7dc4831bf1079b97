"""What the model and the hardware agree on: parameters, wire format and number formats."""
