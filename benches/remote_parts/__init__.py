"""The parts of benches/remote.py. Each of them runs in a process of its own."""
