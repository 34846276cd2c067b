"""From a file or a DataFrame to a `Table` of raw cells, with a module for each kind of source."""
