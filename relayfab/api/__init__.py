"""The function behind each command. Import them from `relayfab`."""
