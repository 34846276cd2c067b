"""The best mixture of policies within the budgets, by column generation or the occupancy LP."""
