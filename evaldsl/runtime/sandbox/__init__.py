"""Running code that a model wrote. All of it is synchronous, and each job has a thread of its own."""
