"""A node's DMA: batches from memory to the relay, and back. Its twin is `relayfab_model.dma`."""
