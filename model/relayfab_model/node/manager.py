"""The host's end of AXI4-Lite. It plays a list of accesses, in order."""

from relayfab_model.kernel.bits import has
from relayfab_model.kernel.jit import hot
from relayfab_model.kernel.record import Record
from relayfab_model.node.register_file import AxiLite


class Access(Record):
    address: int
    word: int
    """To write, or as it was read."""
    strobes: int
    """0 for a read."""
    response: int


class Manager(Record):
    """Accesses are counted. Writes overlap each other, and so do reads."""

    posted: int
    offered: int
    answered: int
    address_taken: int
    word_taken: int
    read_taken: int


@hot
def step_manager(manager: Manager, bus: AxiLite, accesses: list[Access], stalled: int) -> None:
    """Before the register file. Bit 0 of `stalled` holds up requests, and bit 1 answers."""
    bus.awvalid &= 1 - manager.address_taken
    bus.wvalid &= 1 - manager.word_taken
    bus.arvalid &= 1 - manager.read_taken
    if manager.offered < manager.posted and not (
        bus.awvalid | bus.wvalid | bus.arvalid | stalled & 1
    ):
        access = accesses[manager.offered]
        if (access.strobes != 0) == (accesses[manager.answered].strobes != 0):
            manager.offered += 1
            if access.strobes:
                bus.awvalid, bus.awaddr = 1, access.address
                bus.wvalid, bus.wdata, bus.wstrb = 1, access.word, access.strobes
            else:
                bus.arvalid, bus.araddr = 1, access.address
    bus.bready = bus.rready = 1 - has(stalled, 1)
    manager.address_taken, manager.word_taken = bus.awvalid & bus.awready, bus.wvalid & bus.wready
    manager.read_taken = bus.arvalid & bus.arready
    if bus.bvalid & bus.bready | bus.rvalid & bus.rready:
        access = accesses[manager.answered]
        access.response = bus.bresp if access.strobes else bus.rresp
        access.word = access.word if access.strobes else bus.rdata
        manager.answered += 1
