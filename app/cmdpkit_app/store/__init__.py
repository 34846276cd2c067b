"""Tables, queries and the job queue: the only code that knows SQL."""
