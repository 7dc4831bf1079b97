"""The link adapter: a relay's link, in-band on the words of a serial transceiver."""
