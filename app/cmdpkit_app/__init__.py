"""The web service. Its settings and logs are here, beneath the store, the API and the server."""
