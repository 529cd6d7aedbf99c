"""What can be done to a project. The commands, the flows, the page and `diagnose.Project` all call these."""
