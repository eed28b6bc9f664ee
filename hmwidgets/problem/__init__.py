"""Inputs, targets and runs: reading users' tables, and the one conversion of units."""
