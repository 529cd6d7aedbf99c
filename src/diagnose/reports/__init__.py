"""What is said of a project or a study: status, verdict, audit and pages."""
