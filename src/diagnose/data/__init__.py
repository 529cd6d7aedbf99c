"""Sources, image and table readers, scenarios and corruptions."""
