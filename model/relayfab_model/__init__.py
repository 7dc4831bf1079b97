"""The reference model. It never imports Amaranth or cocotb."""
