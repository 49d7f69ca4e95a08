"""What a user can ask to have measured: scenarios, suites, and their points."""
