"""Keep overwriting the weights that a convolution reads, without waiting for either.

This is a race: it passes with MXNET_ENGINE_TYPE=NaiveEngine, which has no threads.
"""

import faulthandler

import mxnet as mx

# Some builds die without a word. After the import, where others install a handler of their own.
faulthandler.enable()

image = mx.nd.ones((1, 16, 8, 8))
source = mx.nd.ones((16, 16, 3, 3))
weights = mx.nd.ones((16, 16, 3, 3))
for _ in range(5000):
    source.copyto(weights)
    mx.nd.Convolution(image, weights, kernel=(3, 3), num_filter=16, no_bias=True)
mx.nd.waitall()
