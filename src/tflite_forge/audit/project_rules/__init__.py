"""Rules about the sources and settings of a user's project. `audit`, `diagnose` and `install` share them."""
