"""The structures on a controller's ports."""

from amaranth.lib import data

from relayfab_model.spec import optical, wire
from relayfab_model.spec.optical import OcsParameters

ENTRY_FIELDS = {
    "logical": optical.PORT_BITS,
    "position": optical.POSITION_BITS,
    "port": optical.PORT_BITS,
    "switch": optical.SWITCH_BITS,
    "more": 1,
}
FAULT = data.StructLayout(
    {
        "kind": optical.FAULT_BITS,
        "switch": optical.SWITCH_BITS,
        "position": optical.POSITION_BITS,
        "port": optical.PORT_BITS,
    }
)
MAPPING = data.StructLayout({"logical": optical.PORT_BITS, "physical": optical.PORT_BITS})
"""For port n: the logical port that physical port n is, and the reverse."""


def change_layout(parameters: OcsParameters) -> data.StructLayout:
    return data.StructLayout(
        {
            "valid": 1,
            "level": parameters.level_bits,
            "position": optical.POSITION_BITS,
            "spare": 1,
            "ports": parameters.degree,
            "epoch": wire.EPOCH.bits,
            "abort": 1,
            "settle": 1,
        }
    )


def table_layout(parameters: OcsParameters) -> data.StructLayout:
    return data.StructLayout({"write": 1, "address": parameters.table_bits, **ENTRY_FIELDS})


def timeouts_layout(parameters: OcsParameters) -> data.StructLayout:
    names = ("drain", "dark", "settle", "listen")
    return data.StructLayout(dict.fromkeys(names, parameters.timer_bits))


def drive_layout(parameters: OcsParameters) -> data.StructLayout:
    return data.StructLayout(
        {"split": parameters.levels, "spare": 1, "position": optical.POSITION_BITS}
    )
