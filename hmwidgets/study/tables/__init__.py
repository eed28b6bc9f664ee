"""The numbers behind each plot, worked out from a view, in the user's names and units."""
