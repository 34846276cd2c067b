"""The web service. Its settings, logs and processes are here, beneath the store, the API and the server."""
