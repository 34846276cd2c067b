"""What a solver is given and what it returns."""
