"""The units that face the optical switches. Their twins are in `relayfab_model.optical`."""
