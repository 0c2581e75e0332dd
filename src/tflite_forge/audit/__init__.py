"""Rules that turn facts about binaries into findings. Policies are data files, and no module here prints."""
