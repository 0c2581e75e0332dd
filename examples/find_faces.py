"""Find the faces in an image with MediaPipe's short-range face detector.

    python find_faces.py face_detection_short_range.tflite photo.jpg [marked.png]

It needs the runtime wheel and Pillow. examples/README.md explains where to download the model.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from tflite_forge_runtime import TensorFlowModel

MIN_SCORE = 0.5
ANCHOR_GRIDS = ((16, 2), (8, 6))
"""The model predicts boxes relative to anchors in two grids: (cells per side, anchors per cell)."""


def list_anchors():
    """Return the centre (x, y) of each anchor, as a fraction of the input's size."""
    anchors = []
    for grid_size, anchors_per_cell in ANCHOR_GRIDS:
        for row, column, _ in np.ndindex(grid_size, grid_size, anchors_per_cell):
            anchors.append(((column + 0.5) / grid_size, (row + 0.5) / grid_size))
    return anchors


def find_faces(model, image):
    """Return the score and box (left, top, right, bottom) of each face, with the highest score first."""
    input_size = model.get_input_shape()[1]
    square_image = ImageOps.pad(image, (input_size, input_size), centering=(0, 0))
    outputs = model.run(np.asarray(square_image, np.float32)[np.newaxis] / 127.5 - 1)

    logits = outputs["classificators"][0, :, 0].clip(-50, 50)
    scores = 1 / (1 + np.exp(-logits))
    predictions = outputs["regressors"][0] / input_size
    centres = predictions[:, :2] + list_anchors()
    half_sizes = predictions[:, 2:4] / 2
    boxes = np.hstack([centres - half_sizes, centres + half_sizes]) * max(image.size)

    # Non-maximum suppression: skip a box whose centre is inside a box with a higher score.
    selected = []
    for index in sorted(np.flatnonzero(scores > MIN_SCORE), key=lambda index: -scores[index]):
        if not any((abs(centres[index] - centres[other]) < half_sizes[other]).all() for other in selected):
            selected.append(index)
    return [(scores[index], boxes[index].round().astype(int).tolist()) for index in selected]


def main():
    parser = argparse.ArgumentParser(description="Find the faces in an image.")
    parser.add_argument("model")
    parser.add_argument("image")
    parser.add_argument("output", nargs="?", help="the path for a copy of the image with the faces marked")
    arguments = parser.parse_args()

    model = TensorFlowModel()
    model.load(arguments.model)
    image = ImageOps.exif_transpose(Image.open(arguments.image)).convert("RGB")
    faces = find_faces(model, image)

    print(f"Faces: {len(faces)}")
    for score, box in faces:
        print(f"{score:.0%} at {box}")
        ImageDraw.Draw(image).rectangle(box, outline="lime", width=3)
    if arguments.output:
        image.save(arguments.output)


if __name__ == "__main__":
    main()
