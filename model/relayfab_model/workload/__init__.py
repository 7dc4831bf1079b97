"""Which token wants which experts, and on which nodes both are."""
