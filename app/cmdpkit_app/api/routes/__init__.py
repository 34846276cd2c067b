"""One router to each resource. A route parses, makes one call and shapes the reply."""
