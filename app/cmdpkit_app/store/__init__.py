"""The queries for each resource, and the job queue. Only the store knows SQL."""
