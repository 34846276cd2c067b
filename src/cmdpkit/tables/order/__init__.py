"""What a log's own cells say about the order of its rows: its clocks, their spacing, and how states chain."""
