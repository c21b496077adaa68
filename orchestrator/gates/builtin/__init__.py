"""The gates, one in each file. `gates.registry` lists them."""
