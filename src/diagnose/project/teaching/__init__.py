"""What a project's suggestions do for its picks and its model."""
