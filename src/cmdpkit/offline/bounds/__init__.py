"""What held-out counts can prove about a policy, with one module to each basis."""
