"""From what the user asked for to stored points: plan, job, boot, check."""
