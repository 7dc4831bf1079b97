"""The cycle-level model. Each unit has a twin of the same name in `relayfab_hw.relay`."""
