"""Optical circuit switches: the plant, and the twins of the units in `relayfab_hw.optical`."""
