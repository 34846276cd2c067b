"""How values become rows and chunks, and come back."""
