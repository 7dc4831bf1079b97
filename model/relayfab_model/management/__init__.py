"""A fabric in use while it changes: its controllers, the software over them, and replay."""
