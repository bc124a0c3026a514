"""Record a forward pass in inference mode, then go backward through it."""

import faulthandler

import mxnet as mx

# Some builds die without a word. After the import, where others install a handler of their own.
faulthandler.enable()

mx.random.seed(0)
net = mx.gluon.model_zoo.vision.resnet18_v1()
net.initialize()
images = mx.nd.random.uniform(shape=(2, 3, 32, 32))
images.attach_grad()

with mx.autograd.record(train_mode=False):
    scores = net(images) + net(images)
scores.backward()
mx.nd.waitall()
images.grad.asnumpy()
