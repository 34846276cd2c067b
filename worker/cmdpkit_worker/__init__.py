"""What runs jobs: a pool of solver processes, inside `serve` or woken through Celery."""
