"""What every job on a log shares: its options, budgets, promises, split and curves."""
