"""From a table's columns to a log: the order of its rows, its episodes and their endings."""
