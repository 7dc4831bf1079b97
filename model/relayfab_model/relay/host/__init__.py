"""The accelerator beside each relay. It knows only what its ports deliver."""
