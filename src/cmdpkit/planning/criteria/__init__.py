"""The best policy at given prices, with one pricer to each criterion."""
