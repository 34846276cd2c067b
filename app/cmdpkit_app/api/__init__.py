"""What the routes share: access, limits, errors, uploads, downloads and the running service."""
