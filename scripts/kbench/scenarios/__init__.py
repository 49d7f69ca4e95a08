"""What a user can ask to have measured: scenarios, suites, patterns, and their points."""
