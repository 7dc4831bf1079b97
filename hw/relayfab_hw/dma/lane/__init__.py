"""One lane of the DMA: what moves between an AXI4 master and the relay's six streams."""
