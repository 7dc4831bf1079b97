"""The twin of a node's DMA. Each unit has the states of its namesake in `relayfab_hw.dma`."""
