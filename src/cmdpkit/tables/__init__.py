"""Files to models, logs and policies, and back. Data rises from `formats` through `cells` to `logs`."""
