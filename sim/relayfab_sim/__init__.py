"""The RTL under cocotb, held to the model cycle by cycle."""
