"""What all of a relay's units share."""

from relayfab_model.kernel.record import Record

NONE = -1
"""In a stage that holds nothing."""


class Control(Record):
    """A relay's control inputs, and its counts of dropped packets."""

    epoch: int
    enable: int
    credit_reset: int
    stale: int
    malformed: int
