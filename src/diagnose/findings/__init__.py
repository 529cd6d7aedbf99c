"""What can be said of a project: its status, the verdict on going on, its audit, and how its readers agree."""
