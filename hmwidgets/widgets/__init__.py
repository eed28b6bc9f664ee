"""Pieces for any notebook: one shared state, controls that set it, and plots that follow it."""

from hmwidgets.widgets.controls import Controls
from hmwidgets.widgets.live import LivePlot, LiveSummary
from hmwidgets.widgets.state import State

__all__ = ["Controls", "LivePlot", "LiveSummary", "State"]
