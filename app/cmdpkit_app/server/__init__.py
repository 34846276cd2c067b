"""What puts the routes and the dashboard together as one application, and serves it."""
