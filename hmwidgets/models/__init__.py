"""Example simulators, each with its INPUTS, its TARGETS and a function ``simulate``."""
