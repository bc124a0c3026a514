"""Convolve inputs that are reshaped views of other arrays."""

import faulthandler

import mxnet as mx

# Some builds die without a word. After the import, where others install a handler of their own.
faulthandler.enable()

image = mx.nd.ones((8, 8)).reshape((1, 1, 8, 8))
filters = mx.nd.ones((2, 3, 3)).reshape((2, 1, 3, 3))
mx.nd.Convolution(image, filters, kernel=(3, 3), num_filter=2, no_bias=True).asnumpy()
