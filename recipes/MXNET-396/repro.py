"""Keep feeding new images to convolutions that are still running, as the reported test does.

This is a race between the caller and the engine's worker thread: it passes with
MXNET_ENGINE_TYPE=NaiveEngine, which has no threads. Only the image is overwritten. Overwriting
the filters crashes 1.3.0 too, which is not the reported bug.
"""

import faulthandler
import time

import mxnet as mx

# Some builds die without a word. After the import, where others install a handler of their own.
faulthandler.enable()

# Many tiny convolutions, so that the worker spends its time fetching the image.
inputs = mx.sym.var("image"), mx.sym.var("filters")
layers = [
    mx.sym.Convolution(*inputs, kernel=(1, 1), num_filter=16, no_bias=True) for _ in range(500)
]
image, next_image = mx.nd.ones((1, 16, 2, 2)), mx.nd.ones((1, 16, 2, 2))
network = mx.sym.Group(layers).bind(mx.cpu(), [image, mx.nd.ones((16, 16, 1, 1))])
network.forward()
mx.nd.waitall()

for _ in range(20):
    network.forward()
    for _ in range(40):
        # Waking up interrupts the worker, so that the two meet even on a single or a busy core.
        time.sleep(1e-5)
        next_image.copyto(image)
mx.nd.waitall()
