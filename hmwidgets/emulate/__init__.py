"""Emulators: fast stand-ins for a simulator, on the unit cube, that know their own error."""
