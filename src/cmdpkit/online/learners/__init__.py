"""The online learners: what they know, their compiled steps and their updates."""
