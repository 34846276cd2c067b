"""The API alone, served from a thread. With no worker, a job stays queued."""

import threading

import uvicorn

from cmdpkit_app.server.app import create_app
from cmdpkit_app.settings import Settings
from cmdpkit_app.store.keys import first_key
from cmdpkit_app.store.sql.migrate import migrate
from tests.harness.processes import wait_until
from tests.harness.services import Embedded


class ApiOnly(Embedded):
    def _start(self):
        settings = Settings(**{"database_url": None} | self.settings)
        self.app = create_app(settings, wake=lambda: None)
        self.database = self.app.state.service.database
        migrate(self.database)
        first_key(self.database, settings)
        server = uvicorn.Server(uvicorn.Config(self.app, port=self.port, log_config=None))
        thread = threading.Thread(target=server.run)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(setattr, server, "should_exit", True)
        wait_until(lambda: server.started, "the API to start")

    def wait_until_ready(self):
        """It never is."""
