"""The torchgp command. It uses only what `torchgp` itself exports."""
