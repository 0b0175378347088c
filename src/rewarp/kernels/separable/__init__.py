"""The CPU loops of the separable problem."""
