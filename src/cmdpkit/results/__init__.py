"""What a job reports, as validated records in the user's units."""
