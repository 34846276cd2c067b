"""Putting objects of the library into a service."""

from cmdpkit_app.settings import Settings
from cmdpkit_app.store.inputs import add_dataset, add_problem
from cmdpkit_app.store.sql.database import Database


def store_inputs(service, problem, log=None):
    """The fields that name them in a request for a job."""
    database = Database(Settings(database_url=service.database_url))
    try:
        ids = {"problem_id": add_problem(database, problem).id}
        return ids if log is None else ids | {"dataset_id": add_dataset(database, log, None).id}
    finally:
        database.close()
