"""A node's C header: its registers, and the other constants that its driver needs."""

from collections.abc import Iterator, Mapping
from enum import Enum

from relayfab_model.spec import dma, link, optical, prices, tree_builder, wire
from relayfab_model.spec.node import NodeParameters
from relayfab_model.spec.node_registers import node_registers
from relayfab_model.spec.rounds import MAX_ROUNDS
from relayfab_synth.register_files import c_header

_Constants = Mapping[str, int]


def node_header(parameters: NodeParameters, *, window: int) -> str:
    """`window` is the driver's default."""
    sections, lines = list(_sections(parameters)), []
    if shape := parameters.dma_shape:
        sections += _of_the_dma(shape, window)
    for meaning, constants in sections:
        lines += ["", f"/* ---- {meaning}. */"]
        lines += [f"#define RELAYFAB_{name.upper()} {value}u" for name, value in constants.items()]
    return c_header(node_registers(parameters), more=lines)


def _members(prefix: str, members: type[Enum]) -> _Constants:
    return {f"{prefix}_{name}": each.value for name, each in members.__members__.items()}


def _fields(prefix: str, fields: Mapping[str, wire.Field]) -> _Constants:
    return {
        f"{prefix}_{name}_{part}": value
        for name, field in fields.items()
        for part, value in (("offset", field.offset), ("bits", field.bits))
    }


def _named(module: object, *names: str) -> _Constants:
    return {name: getattr(module, name) for name in names}


def _sections(parameters: NodeParameters) -> Iterator[tuple[str, _Constants]]:
    tables = {**_members("table", tree_builder.Table), "table_shift": tree_builder.INDEX_BITS}
    yield "A word's address in the tables is table << TABLE_SHIFT | index", tables
    yield "Indices in TABLE_SETTING", _members("setting", tree_builder.Setting)
    yield "The tree builder's faults, as bits", _members("builder", tree_builder.Fault)
    yield "The optical controller's states", _members("state", optical.State)
    yield "The highest level that it can be changed to", {"levels": parameters.optical.levels}
    yield "Its faults", {**_members("port", optical.FaultKind), **_named(optical, "NO_SWITCH")}
    yield (
        "An entry of its table. A field has _BITS bits from bit _OFFSET of little-endian words",
        _fields("neighbour", optical.ENTRY_WORDS),
    )
    formats = _named(wire, "FORMAT_BF16", "FORMAT_FP8", "FORMAT_FP32")
    yield "The formats of a token's values", formats
    yield "For a batch's plan", {**_named(prices, "OCTAVE", "MAX_SLACK"), "max_rounds": MAX_ROUNDS}
    adapter = parameters.link
    yield (
        "This node's times, in cycles",
        {
            "adapter_cycles": adapter.latency_cycles,
            "lock_cycles": adapter.lock_cycles,
            "unlock_cycles": (link.MISSES_TO_UNLOCK + 1) * adapter.frame.words,
            "max_timeout": (1 << parameters.optical.timer_bits) - 1,
        },
    )


def _of_the_dma(shape: dma.DmaShape, window: int) -> Iterator[tuple[str, _Constants]]:
    yield (
        "Every descriptor",
        {
            **_named(dma, "DESCRIPTOR_WORDS", "DESCRIPTOR_STRIDE_WORDS", "COUNT_BITS"),
            **_members("kind", dma.Kind),
            **_fields("descriptor", {"kind": dma.KIND, "tag": dma.TAG}),
        },
    )
    for kind, fields in dma.DESCRIPTORS.items():
        yield f"The rest of a descriptor of KIND_{kind.name}", _fields(kind.name, fields)
    completion = {"event": dma.EVENT, "tag": dma.EVENT_TAG, "lap": dma.EVENT_LAP}
    yield (
        "The ring of completions, which are of one word",
        {
            **_named(dma, "COMPLETIONS"),
            **_members("event", dma.Event),
            **_fields("completion", completion | {"peak": dma.EVENT_PEAK}),
        },
    )
    entry = {"gate": dma.ENTRY_GATE, "index": dma.ENTRY_INDEX, "expert": dma.ENTRY_EXPERT}
    yield (
        "A row's record has an entry for each local expert, counted from 1, and 0 ends it",
        {**_named(dma, "ENTRY_BITS"), **_fields("entry", entry)},
    )
    yield "An expert's list is its length and then its rows, a word each", {"list_head_words": 1}
    yield "The DMA's faults", {**_members("cause", dma.Cause), **_named(dma, "CONTROL_MASTER")}
    yield (
        "This node's sizes",
        {
            **_named(dma, "PERIOD_FRACTION_BITS"),
            "window": window,
            "record_flits": shape.record_flits,
            "max_row_flits": shape.max_flits,
            "max_list_words": 1 << shape.index_bits,
        },
    )
