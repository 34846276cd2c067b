"""The parts of a trial: its terms, the episodes that were played, and the evidence that they add up to."""
