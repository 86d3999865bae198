"""Lets Gloo's threads drop their last work before Python ends. One that wants the GIL after that aborts the process.

That race is PyTorch's own: https://github.com/pytorch/pytorch/issues/190489.
"""

import atexit
import sys
import time

atexit.register(lambda: "torch.distributed" in sys.modules and time.sleep(0.5))
