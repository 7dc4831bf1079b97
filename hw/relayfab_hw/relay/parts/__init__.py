"""Parts that dispatch and combine are both built from."""
