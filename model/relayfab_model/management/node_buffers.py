"""The memory that each host of a group gives its node for one batch."""

import numpy as np
from numpy.typing import NDArray

from relayfab_model.errors import InputError, Key
from relayfab_model.memory import check_memory
from relayfab_model.node.memory import REGION_BITS
from relayfab_model.relay.host.formats import Payload, from_bf16, to_bf16
from relayfab_model.relay.host.values import Expert, expert_outputs
from relayfab_model.spec import wire
from relayfab_model.spec.dma import DmaShape
from relayfab_model.workload.batch import Batch
from relayfab_model.workload.trace import NO_EXPERT

_POSTED = ("activations", "ids", "gates", "received", "records", "lists")


class Buffers:
    """Every node's are laid out alike, and just fit. Without `payloads`, no tensor is stored."""

    def __init__(
        self,
        batch: Batch,
        nodes: int,
        shape: DmaShape,
        down: Payload,
        up: Payload,
        *,
        payloads: bool,
    ) -> None:
        self._batch, self._down, self._up = batch, down, up
        self._placement = placement = batch.placements[0]
        self._flit_bytes = flit_bytes = shape.relay.flit_bits // 8
        self.token_flits, self.output_flits = (
            wire.flits_for(2 * each.words, flit_bytes) for each in (down, up)
        )
        self.tokens = np.bincount(batch.sources, minlength=nodes)
        self.replicas = [np.flatnonzero(placement.node == node) for node in range(nodes)]
        self._rows = rows = int(self.tokens.max())
        self._top_k = top_k = batch.replicas.shape[1]
        self._check(shape)

        token, slot = (batch.replicas != NO_EXPERT).nonzero()
        replica, row = (
            batch.replicas[token, slot],
            batch.sources[token] * rows + batch.token_ids[token],
        )
        self._counts = np.bincount(replica, minlength=len(placement.node))
        self._expected = np.split(row[np.lexsort((row, replica))], np.cumsum(self._counts)[:-1])
        self._list_words = int(self._counts.max()) + 1
        beats = {
            "ids": wire.flits_for(4 * rows * top_k, flit_bytes),
            "gates": wire.flits_for(4 * rows * top_k, flit_bytes),
            "lists": wire.flits_for(
                4 * max(map(len, self.replicas)) * self._list_words, flit_bytes
            ),
            "records": nodes * rows * shape.record_flits,
            "activations": rows * self.token_flits,
            "received": nodes * rows * self.token_flits,
            "outputs": max(int(self._counts[own].sum()) for own in self.replicas)
            * self.output_flits,
            "sums": rows * self.output_flits,
        }
        *starts, self.size = (flit_bytes * np.cumsum([0, *beats.values()])).tolist()
        self.starts = dict(zip(beats, starts, strict=True))
        if self.size > 1 << shape.dma.address_bits - REGION_BITS:
            needed = (self.size - 1).bit_length() + REGION_BITS
            raise InputError("a node's buffers for this batch need ", Key("address_bits", needed))
        stored = self.size if payloads else self.starts["activations"]
        advice = (
            "lower ",
            Key("tokens_per_node"),
            ", or carry no values, with ",
            Key("timing_only", True),
        )
        check_memory(nodes * stored, f"the buffers of {nodes} whole nodes", *advice)
        self.words = np.zeros((nodes, stored // 2), np.uint16)
        ids = np.append(placement.expert, -1)[batch.replicas].astype("<i4")
        self._put("ids", ids.view(np.uint16), 2 * top_k)
        self._put("gates", np.ascontiguousarray(batch.gates, "<f4").view(np.uint16), 2 * top_k)

    def _check(self, shape: DmaShape) -> None:
        for name, needed, most in (
            ("max_tokens", self._rows, shape.max_tokens),
            ("max_pairs", self._top_k, shape.relay.max_pairs),
            ("local_experts", max(map(len, self.replicas)), shape.dma.local_experts),
        ):
            if needed > most:
                raise InputError(
                    "this batch needs ", Key(name, needed), f", and the DMA has {most}"
                )
        if (flits := max(self.token_flits, self.output_flits)) > shape.max_flits:
            hidden = Key("hidden", self._up.values)
            raise InputError(
                hidden, f" is {flits:,} flits, and the DMA's most is {shape.max_flits:,}"
            )

    def _tensor(self, name: str, rows: int, row_words: int) -> NDArray[np.uint16]:
        """[node, row, word]: a view."""
        return self.words[:, self.starts[name] // 2 :][:, : rows * row_words].reshape(
            len(self.words), rows, row_words
        )

    def _put(self, name: str, values: NDArray[np.uint16], row_words: int) -> None:
        tensor = self._tensor(name, self._rows, row_words)
        tensor[self._batch.sources, self._batch.token_ids, : values.shape[1]] = values

    def _row_words(self, flits: int) -> int:
        return flits * self._flit_bytes // 2

    def set_tokens(self, activations: NDArray[np.float32]) -> None:
        encoded = self._down.format.encode(from_bf16(to_bf16(activations)))
        self._put("activations", encoded, self._row_words(self.token_flits))

    def dispatch_fields(self, node: int, address: int) -> dict[str, int]:
        """For a node whose buffers start at this address."""
        return {name: address + self.starts[name] for name in _POSTED} | {
            "format": self._down.format.code,
            "top_k": self._top_k,
            "experts": len(self.replicas[node]),
            "token_flits": self.token_flits,
            "output_flits": self.output_flits,
            "source_rows": self._rows,
            "list_words": self._list_words,
        }

    def rows_of(self, node: int, expert: int) -> NDArray[np.uint32]:
        """As the node listed them."""
        words = self.words[node, self.starts["lists"] // 2 :].view("<u4")[
            expert * self._list_words :
        ]
        return words[1 : 1 + words[0]]

    def has_its_rows(self, node: int) -> bool:
        return all(
            np.array_equal(np.sort(self.rows_of(node, expert)), self._expected[replica])
            for expert, replica in enumerate(self.replicas[node])
        )

    def outputs_start(self, node: int, expert: int) -> int:
        before = int(self._counts[self.replicas[node][:expert]].sum())
        return int(self.starts["outputs"] + before * self.output_flits * self._flit_bytes)

    def run_experts(self, node: int, function: Expert) -> None:
        """Each gets its rows in order of source and token, whatever the timing."""
        rows, row_words = len(self.words) * self._rows, self._row_words(self.output_flits)
        received = self._tensor("received", rows, self._row_words(self.token_flits))[node]
        for expert, replica in enumerate(self.replicas[node]):
            order = np.argsort(listed := self.rows_of(node, expert))
            ids = np.full(len(order), self._placement.expert[replica])
            outputs = expert_outputs(function, ids, self._down.decode(received[listed[order]]))
            own = self.words[node, self.outputs_start(node, expert) // 2 :][
                : len(order) * row_words
            ]
            own.reshape(-1, row_words)[order, : self._up.words] = self._up.format.encode(outputs)

    def sums(self) -> NDArray[np.float32]:
        """[tokens, values], rounded to BF16."""
        sums = self._tensor("sums", self._rows, self._row_words(self.output_flits))
        return from_bf16(to_bf16(self._up.decode(sums[self._batch.sources, self._batch.token_ids])))
