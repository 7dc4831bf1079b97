"""What the builder's units are made with."""
