"""The wave loop, the study folder, and the table-level functions that need no study."""
