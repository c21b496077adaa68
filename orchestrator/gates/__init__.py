"""Gates: each measures a group that is out of the router, and gives a verdict with its evidence."""
