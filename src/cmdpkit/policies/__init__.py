"""What every policy can do, and one module to each kind of policy."""
