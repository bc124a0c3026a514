"""Match boxes to anchors, as SSD's training transform does.

One call damages the heap too little for malloc to notice, so this tries many small shapes.
"""

import faulthandler

import mxnet as mx
import numpy as np

# Some builds die without a word. After the import, where others install a handler of their own.
faulthandler.enable()

random = np.random.RandomState(0)
for anchors in range(1, 41):
    for boxes in range(1, 11):
        overlaps = mx.nd.array(random.uniform(size=(1, anchors, boxes)))
        for matches in mx.nd.contrib.bipartite_matching(overlaps, threshold=1e-12):
            matches.asnumpy()
