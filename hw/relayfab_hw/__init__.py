"""The hardware, in Amaranth. Of the model it imports only `spec`."""
