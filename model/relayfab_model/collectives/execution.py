"""A collective's schedule, run on the relays with the hosts' own values."""

import math
from dataclasses import asdict, replace

import numpy as np

from relayfab_model.collectives.figures import Execution
from relayfab_model.collectives.on_relays import batch_of, hold_every_token, tokens_for
from relayfab_model.collectives.schedule import REDUCE, SPREAD, Planner, Schedule, rate_of
from relayfab_model.collectives.settings import ExecutionSettings
from relayfab_model.collectives.values import check_output, read_values
from relayfab_model.errors import InputError, Key
from relayfab_model.io import units
from relayfab_model.progress import Progress, silent
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.fitting import relay_for
from relayfab_model.relay.host.formats import Values, from_bf16, to_bf16
from relayfab_model.relay.observer import COMPILING, UNOBSERVED, Observer
from relayfab_model.relay.paced import PacedExchange
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters, RelaySettings
from relayfab_model.spec.sizing import chunk_bytes_for, flit_bits_for
from relayfab_model.topology.graph import Topology

_BYTES_A_VALUE = 2
_MOST_HELD_BYTES = 1 << 29
_MOST_HELD_TOKENS = 1 << 24
_NEAR_EVEN = 0.9
"""The slowest link's rate over the fastest's, down to which shallow chunks do best to go first."""
_UNEVEN_SLACK = 1.03
"""Unequal links can fall behind the full pace, and `shallow_first` does not recover from that."""


class CollectiveRun:
    """Made before the schedule is, so that bad input is refused at once. Then `fit`, and `run`."""

    def __init__(
        self, planner: Planner, settings: ExecutionSettings, progress: Progress = silent
    ) -> None:
        self._topology = topology = planner.topology
        self._settings, self._progress = settings, progress
        _check_runnable(topology)
        self._optimum = float(rate_of(planner.best))
        nodes, roots = topology.nodes, int(planner.roots.sum())
        shards = 1 if planner.collective == "allgather" else roots
        self._values = None
        if settings.inputs is not None:
            self._values = read_values(settings.inputs, nodes)
            self._shard, rest = divmod(self._values.shape[1], shards)
            if rest:
                raise InputError(
                    "the rows of ", Key("inputs"), f" must part into {shards} equal shards"
                )
        else:
            self._shard = -(-units.size_bytes(settings.size) // (_BYTES_A_VALUE * roots))
        self._bytes = _BYTES_A_VALUE * self._shard * roots
        if not settings.timing_only and nodes * self._bytes > _MOST_HELD_BYTES:
            raise InputError(
                f"{nodes} hosts would each hold {self._bytes:,} bytes, and the limit is "
                f"{_MOST_HELD_BYTES >> 20} MiB in all; ",
                Key("timing_only"),
                " holds none",
            )
        if not settings.timing_only and self._values is None:
            stream = np.random.default_rng(settings.seed)
            noise = stream.standard_normal((nodes, shards * self._shard), np.float32)
            self._values = from_bf16(to_bf16(noise))

    def fit(self, schedule: Schedule) -> Fabric:
        topology, settings = self._topology, self._settings
        if schedule.height > (highest := settings.most("depth_limit")):
            raise InputError(
                f"the trees are {schedule.height} high, and a relay's can be at most {highest}; ",
                Key("max_height"),
                " lowers them, if the fabric allows",
            )
        self.parameters = _spanning_relay(topology, schedule.height, settings)
        self._window = settings.window_for(self.parameters, paced=True)
        chunk_values = self.parameters.chunk_bytes // _BYTES_A_VALUE
        self._tokens = tokens_for(self._shard, chunk_values, schedule.k)
        self._hidden = -(-self._shard // self._tokens)
        held = topology.nodes * len(schedule.roots) * self._tokens
        if self._tokens > wire.TOKEN.largest or held > _MOST_HELD_TOKENS:
            raise InputError(f"{self._bytes:,} bytes is too many chunks to simulate on this fabric")
        self.fabric = Fabric(
            topology.nodes,
            topology.cables(self.parameters.flit_bits),
            self.parameters,
            payloads=self._values is not None,
            stall=settings.stall,
            seed=settings.seed,
        )
        return self.fabric

    def run(self, schedule: Schedule, observer: Observer = UNOBSERVED) -> Execution:
        self._progress(COMPILING, 0, 0)
        self.fabric.compile()
        topology, values = self._topology, self._values
        exchange = PacedExchange(
            self.fabric,
            topology,
            *batch_of(next(iter(schedule.forests.values())), topology, self._tokens),
            hidden=self._hidden,
            period_cycles=self._period_cycles(schedule),
            driver=observer.driver,
            progress=self._progress,
        )
        hold_every_token(exchange)
        cycles, held = 0, None
        if REDUCE in schedule.forests:
            if values is not None:
                exchange.reply(slice(None), self._as_tokens(values))
            cycles += exchange.combine(self._window)
            if values is not None:
                held = exchange.output(observer.take_results(exchange))
        elif values is not None:
            held = self._as_tokens(values[schedule.roots])
        if SPREAD in schedule.forests:
            if held is not None:
                exchange.set_tokens(held)
            cycles += exchange.dispatch()
            if held is not None:
                held = exchange.down.decode(exchange.loaded.received_values)

        output = None
        if values is not None and held is not None:
            output = held.reshape(-1, self._tokens * self._hidden)[:, : self._shard]
            output = output.reshape(topology.nodes, -1) if SPREAD in schedule.forests else output
            check_output(schedule, values, output)
        nanoseconds = cycles * self.parameters.flit_bits / topology.rates_gbits_per_s[-1]
        return Execution(
            message_bytes=self._bytes,
            cycles=cycles,
            seconds=nanoseconds * 1e-9,
            gbytes_per_s=self._bytes / nanoseconds,
            optimum_fraction=self._bytes / nanoseconds / self._optimum,
            flit_hops=self.fabric.flit_hops,
            window=self._window,
            parameters=asdict(self.parameters),
            output=output,
        )

    def _period_cycles(self, schedule: Schedule) -> float:
        """A token from each root on the busiest link, with its headers and a cycle to spare."""
        relay, forest = self.parameters, next(iter(schedule.forests.values()))
        # A header holds a subtree, whose mean size is the mean depth.
        header = replace(relay.header, tree_nodes=schedule.height).flits
        cycles = wire.flits_for(self._hidden * wire.VALUE_BITS, relay.flit_bits) + header + 1
        links = 8 * float(forest.gbytes_per_s) / self._topology.rates_gbits_per_s[-1]
        slack = _UNEVEN_SLACK if relay.shallow_first and not self._topology.is_even else 1
        return slack * len(schedule.roots) * cycles / links

    def _as_tokens(self, rows: Values) -> Values:
        padding = self._tokens * self._hidden - self._shard
        shards = np.pad(rows.reshape(-1, self._shard), ((0, 0), (0, padding)))
        return shards.reshape(-1, self._hidden)


def _spanning_relay(topology: Topology, height: int, settings: RelaySettings) -> RelayParameters:
    """Spanning trees keep every link busy at once, which asks more of a relay than tokens do."""
    degree, depth_limit = topology.ports, max(height, topology.diameter)
    link, chosen = topology.link_speed, settings.chosen(RelaySettings)
    usual = chunk_bytes_for(link, chosen.get("flit_bits", flit_bits_for(link)))
    in_flight = link.bits_in_flight / (8 * chosen.get("chunk_bytes", usual))
    fitted = {
        "depth_limit": depth_limit,
        "tree_nodes": topology.nodes,
        "max_pairs": 1,
        # Shallow chunks that queue leave in a burst, which their subtrees multiply.
        "shallow_first": int(topology.shares.min() >= _NEAR_EVEN),
        # A chunk can leave by every port at once, and each reader needs a bank.
        "banks": max(RelaySettings.banks, 1 << (degree - 1).bit_length()),
        "batches": 1,
        # A landing cell is held for a subtree's round trip. The constants are a rule of thumb.
        "cells": 32 + depth_limit * math.ceil(6 + 8 * in_flight),
    }
    within_limits = {name: min(value, settings.most(name)) for name, value in fitted.items()}
    return relay_for([topology], settings, **within_limits)


def _check_runnable(topology: Topology) -> None:
    if topology.switches:
        switch = topology.name(topology.accelerators)
        raise InputError(f"the relays run a collective on direct links, and {switch} is a switch")
    if topology.is_directed:
        raise InputError("the relays' links carry the same both ways, and this topology's do not")
    if topology.nodes > (most := RelaySettings.most("tree_nodes")):
        raise InputError(f"a relay's trees have at most {most} nodes, not {topology.nodes}")
