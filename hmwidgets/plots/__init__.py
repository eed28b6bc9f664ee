"""Bokeh figures: tables in, a figure out, no statistics. ``catalogue`` joins each to its table."""
