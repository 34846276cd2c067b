"""What every job on a log shares: options, budgets, promises, the split, curves and the protocols."""
