"""The link adapter's twin, for equal clocks and a line that moves a word in every cycle."""
