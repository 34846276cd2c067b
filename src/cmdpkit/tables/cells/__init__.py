"""From the raw cells of any table to columns of labels, numbers and times."""
