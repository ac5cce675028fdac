"""Children from polynomial relations between the target and a few expressions of the inputs."""
