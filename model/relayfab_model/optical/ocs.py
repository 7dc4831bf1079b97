"""A controller and its port map: all that stands between a relay and its fibres."""

from relayfab_model.kernel.record import Record
from relayfab_model.optical.controller import Controller
from relayfab_model.optical.port_map import PortMap


class Ocs(Record):
    """A cycle is `map_ports`, and then `step_controller`."""

    controller: Controller
    ports: PortMap
