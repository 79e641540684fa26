"""The things that are called: models, and the user's functions, services and programs."""
