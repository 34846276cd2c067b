"""The job runner and its two hosts: Celery and a local pool."""
