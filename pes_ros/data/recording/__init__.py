"""Recording, crash recovery and playback of episodes."""
