"""An exchange whose hosts start their messages by a timer, and not as fast as they can.

Trees that fill every link do so only while all sources keep step. Left alone, those whose first
links are quiet run ahead, and the others finish on links that are no longer evenly loaded.
"""

import math
from typing import Any

import numpy as np

from relayfab_model.relay.exchange import CYCLES_BETWEEN_CHECKS, Driver, Exchange, Records
from relayfab_model.relay.host.memory import HostMemory


class PacedExchange(Exchange):
    """Each host starts a message every `period_cycles`. A `driver` must run one cycle at a time."""

    def __init__(
        self, *arguments: Any, period_cycles: float, driver: Driver | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, driver=self._release_and_run, **options)
        self._period_cycles, self._stepper = period_cycles, driver
        self._rest_cycles = math.ceil(period_cycles)
        self._released = 0

    def _finish(self) -> int:
        self._released = 0
        records, waiting, _ = self._starters()
        first = self.loaded.first_message[:-1]
        self._tell(records, self._everyone, end_message=first, **{waiting: 0})
        return super()._finish()

    def _starters(self) -> tuple[Records, str, int]:
        """What starts this phase's messages, its count of chunks to start, and a message's."""
        if self._phase == "dispatch":
            return self._hosts, "to_dispatch", self.memory.down.chunks
        return self._hosts["collects"][:, 0], "left", self.memory.up.chunks

    def _release_and_run(self, memory: HostMemory, packets: int) -> int:
        elapsed = self.fabric.cycle - self._start
        if (due := math.floor(elapsed / self._period_cycles) + 1) > self._released:
            first, self._released = self.loaded.first_message, due
            records, waiting, chunks = self._starters()
            ends = np.minimum(first[:-1] + due, first[1:])
            more = (ends - records["end_message"][self.node_map]) * chunks
            left = records[waiting][self.node_map] + more
            self._tell(records, self._everyone, end_message=ends, **{waiting: left})
        if self._stepper:
            return self._stepper(memory, packets)
        until_next = max(1, math.ceil(due * self._period_cycles) - elapsed)
        return self.fabric.run(memory, min(until_next, CYCLES_BETWEEN_CHECKS), packets)
