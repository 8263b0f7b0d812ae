"""A photo cut out from four strokes. Writes segment.png."""

import numpy as np
import skimage.data
from common import gallery

import invkit as ik

photo = skimage.data.coffee()
strokes = np.zeros(photo.shape[:2], "u1")
strokes[20:380, 20:26] = strokes[20:380, 560:566] = strokes[385:391, 20:160] = 1
strokes[40:350, 260:266] = strokes[250:256, 110:460] = 2

found = ik.tasks.segment(photo, strokes)
print(found)
marked = np.choose(strokes[..., None], [photo / 255, [0, 0, 1], [0, 1, 0]])
gallery("segment.png", {"strokes": marked, "object": photo / 255 * found.x[..., None]})
