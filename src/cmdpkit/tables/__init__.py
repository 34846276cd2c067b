"""Files to tables, and tables to models, logs and policies."""
