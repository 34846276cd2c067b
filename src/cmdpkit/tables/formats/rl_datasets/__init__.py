"""Datasets that hold arrays in place of columns, as Minari and DSRL save them."""
