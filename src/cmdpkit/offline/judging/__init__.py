"""What held-out rows can prove about a policy, whatever kind of log they come from."""
