"""The reports of simulations, and of trainings with few labels."""
