"""The relay. Each unit has a twin of the same name in `relayfab_model.relay`."""
