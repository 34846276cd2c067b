"""Where the work of a request runs, and when: under one limit on memory, in a thread or a process."""
