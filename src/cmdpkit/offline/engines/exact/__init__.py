"""DPDL's saddle problem with exact gradients: a linear programme on the log's counts."""
